#pragma once

#include <cstring>
#include <optional>

#include "base/bytes.hpp"
#include "runtime/streams/layout.hpp"

namespace xb::runtime {

// When a committed record makes its producer write to the doorbell. It does so once, and leaves
// `rung`, so a busy ring costs no system calls.
enum class Bell : u32 { off, on_wake_up, on_any_record, rung };

// A view of a ring's memory; see layout.hpp. Whatever the memory holds, all access stays within it.
class Ring {
 public:
  struct alignas(8) Header {
    u32 length_and_flags;
    u32 producer;  // Its process id. Readers ignore this word.

    [[nodiscard]] bool is_busy() const { return (length_and_flags & BPF_RINGBUF_BUSY_BIT) != 0; }
    [[nodiscard]] bool is_discarded() const {
      return (length_and_flags & BPF_RINGBUF_DISCARD_BIT) != 0;
    }
    [[nodiscard]] u32 length() const {
      return length_and_flags & ~(BPF_RINGBUF_BUSY_BIT | BPF_RINGBUF_DISCARD_BIT);
    }
  };

  struct Record {
    u64 position = 0;
    ByteSpan payload;
    bool discarded = false;

    [[nodiscard]] u64 end() const { return position + footprint(payload.size()); }
  };

  // `size` is a power of two.
  Ring(u8* memory, u64 size) : memory_(memory), size_(size) {}
  // Of a ring buffer or a perf event array.
  explicit Ring(const Map& map)
      : Ring(map.memory,
             map.shape.type == BPF_MAP_TYPE_RINGBUF ? map.shape.max_entries : kPerfRingSize) {}

  static constexpr u64 footprint(u64 length) { return round_up(sizeof(Header) + length, 8); }

  [[nodiscard]] u8* memory() const { return memory_; }
  [[nodiscard]] u64 size() const { return size_; }
  [[nodiscard]] std::atomic<u64>& consumer() const { return at<u64>(0); }
  [[nodiscard]] std::atomic<u64>& producer() const { return at<u64>(kPageSize); }
  [[nodiscard]] std::atomic<Bell>& bell() const { return at<Bell>(ring_mappable_size(size_)); }
  [[nodiscard]] std::atomic<Header>& header(u64 position) const {
    return at<Header>(kRingDataOffset + offset(position));
  }
  // `length` is less than the ring's size.
  [[nodiscard]] ByteSpan payload(u64 position, u64 length) const {
    return {memory_ + kRingDataOffset + offset(position) + sizeof(Header), length};
  }

  // Copies the part of a payload that lies in the second half to the start of the first.
  void mirror(const Record& record) const {
    u8* const data = memory_ + kRingDataOffset;
    const u8* const end = record.payload.data() + record.payload.size();
    if (end > data + size_) std::memcpy(data, data + size_, end - (data + size_));
  }

  // Calls `visit(record)` for the committed records from `position` on, up to the first busy one,
  // and returns where it stopped.
  template <typename Visit>
  u64 for_each_committed(u64 position, Visit visit) const {
    const u64 end = producer();
    if (end - position > size_) return end;  // The positions are garbage.
    while (position < end) {
      const Header found = header(position);
      if (found.is_busy()) break;
      if (footprint(found.length()) > end - position) return end;
      const Record record = {position, payload(position, found.length()), found.is_discarded()};
      visit(record);
      position = record.end();
    }
    return position;
  }

  // Discards the records that any process but this one has reserved and not committed. A killed
  // dataplane leaves such records, and a reader would wait at the first of them for ever.
  void discard_abandoned(u32 living_producer) const;

 private:
  [[nodiscard]] u64 offset(u64 position) const { return position & (size_ - 1) & ~u64{7}; }
  template <typename T>
  [[nodiscard]] std::atomic<T>& at(u64 offset) const {
    return *reinterpret_cast<std::atomic<T>*>(memory_ + offset);
  }

  u8* memory_;
  u64 size_;
};

// Nothing if the ring is full. All producers of a ring are threads of one process.
std::optional<Ring::Record> reserve(const Ring& ring, u64 length);
// Takes BPF_RB_NO_WAKEUP and BPF_RB_FORCE_WAKEUP. `doorbell` is an eventfd.
void commit(const Ring& ring, const Ring::Record& record, u64 flags, int doorbell);

}  // namespace xb::runtime
