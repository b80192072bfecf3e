#pragma once

#include "runtime/inline.hpp"
#include "runtime/maps/map.hpp"

namespace xb::runtime {

// The data structure behind a map type.
enum class Structure { none, array, hash, lpm, queue, bloom, stream };

XB_INLINE Structure structure_of(const MapShape& shape) {
  switch (shape.type) {
    case BPF_MAP_TYPE_ARRAY:
    case BPF_MAP_TYPE_PERCPU_ARRAY:
    case BPF_MAP_TYPE_PROG_ARRAY:
    case BPF_MAP_TYPE_ARRAY_OF_MAPS:
    case BPF_MAP_TYPE_DEVMAP:
    case BPF_MAP_TYPE_CPUMAP:
    case BPF_MAP_TYPE_XSKMAP:
      return Structure::array;
    case BPF_MAP_TYPE_HASH:
    case BPF_MAP_TYPE_PERCPU_HASH:
    case BPF_MAP_TYPE_LRU_HASH:
    case BPF_MAP_TYPE_LRU_PERCPU_HASH:
    case BPF_MAP_TYPE_HASH_OF_MAPS:
    case BPF_MAP_TYPE_DEVMAP_HASH:
      return Structure::hash;
    case BPF_MAP_TYPE_LPM_TRIE:
      return Structure::lpm;
    case BPF_MAP_TYPE_QUEUE:
    case BPF_MAP_TYPE_STACK:
      return Structure::queue;
    case BPF_MAP_TYPE_BLOOM_FILTER:
      return Structure::bloom;
    case BPF_MAP_TYPE_RINGBUF:
    case BPF_MAP_TYPE_PERF_EVENT_ARRAY:
      return Structure::stream;
    default:
      return Structure::none;
  }
}

XB_INLINE bool is_per_cpu(const MapShape& shape) {
  return shape.type == BPF_MAP_TYPE_PERCPU_ARRAY || shape.type == BPF_MAP_TYPE_PERCPU_HASH ||
         shape.type == BPF_MAP_TYPE_LRU_PERCPU_HASH;
}

XB_INLINE bool is_lru(const MapShape& shape) {
  return shape.type == BPF_MAP_TYPE_LRU_HASH || shape.type == BPF_MAP_TYPE_LRU_PERCPU_HASH;
}

XB_INLINE bool holds_maps(const MapShape& shape) {
  return shape.type == BPF_MAP_TYPE_ARRAY_OF_MAPS || shape.type == BPF_MAP_TYPE_HASH_OF_MAPS;
}

// An array in which an element that starts with a zero u32 is absent.
XB_INLINE bool is_sparse_array(const MapShape& shape) {
  return structure_of(shape) == Structure::array && shape.type != BPF_MAP_TYPE_ARRAY &&
         shape.type != BPF_MAP_TYPE_PERCPU_ARRAY;
}

XB_INLINE bool is_devmap(const MapShape& shape) {
  return shape.type == BPF_MAP_TYPE_DEVMAP || shape.type == BPF_MAP_TYPE_DEVMAP_HASH;
}

// A devmap's value as we store it. Clients and programs see only its first `value_size` bytes.
struct DeviceValue {
  u32 ifindex = 0;
  u32 program_id = 0;
  u32 ifindex_again = 0;  // Shows that the two words are of one update.
  u32 network = 0;        // The id of the namespace that the ifindex belongs to.
};

// An XSKMAP's element, which fills its stride.
struct SocketValue {
  u32 number = 0;
  u32 queue = 0;  // A program's lookup points here, as at a struct bpf_xdp_sock.
};

XB_INLINE u32 stored_value_size(const MapShape& shape) {
  return is_devmap(shape) ? sizeof(DeviceValue) : shape.value_size;
}

XB_INLINE u64 value_stride(const MapShape& shape) { return round_up(stored_value_size(shape), 8); }

}  // namespace xb::runtime
