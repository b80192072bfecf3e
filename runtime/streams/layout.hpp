#pragma once

#include <atomic>

#include "runtime/maps/map.hpp"

// The memory of a ring. Its first three parts are what the kernel shows a ring buffer's reader:
//
//   consumer position (a page) | producer position (a page) | data, twice its size | bell (a page)
//
// The kernel maps the same data pages twice. A file cannot, so a record that wraps is written in
// one piece, on into the second half, and that part is copied to the start when it is committed.
//
// A perf event array is a ring that the broker reads, followed by a u32 for each element.
// Clients can write to all of this: nothing read from it is trusted.
namespace xb::runtime {

constexpr u64 kRingDataOffset = 2 * kPageSize;
constexpr u64 kPerfRingSize = 4 << 20;

// How much of a ring buffer a client may map.
constexpr u64 ring_mappable_size(u64 data_size) { return kRingDataOffset + 2 * data_size; }
constexpr u64 ring_memory_size(u64 data_size) { return ring_mappable_size(data_size) + kPageSize; }

// For BPF_MAP_TYPE_RINGBUF and BPF_MAP_TYPE_PERF_EVENT_ARRAY.
constexpr u64 stream_memory_size(const MapShape& shape) {
  if (shape.type == BPF_MAP_TYPE_RINGBUF) return ring_memory_size(shape.max_entries);
  return ring_memory_size(kPerfRingSize) + round_up(shape.max_entries * sizeof(u32), kPageSize);
}

// An element of a perf event array: 0 if it is empty, else the CPU of its event plus one.
inline std::atomic<u32>& perf_element(const Map& map, u32 index) {
  return reinterpret_cast<std::atomic<u32>*>(map.memory + ring_memory_size(kPerfRingSize))[index];
}
constexpr u32 kPerfEventOnNoCpu = ~0U;

// What precedes a sample in a perf event array's ring.
struct PerfRecord {
  // The kernel counts a sample's size in 16 bits, its own headers included.
  static constexpr u32 kMaxSampleSize = 0xffff - 256;

  u32 index;
  u32 cpu;
};

// What precedes the text in the trace ring.
struct TraceRecord {
  u64 time_ns;
  u64 cpu;
};

}  // namespace xb::runtime
