#pragma once

#include "runtime/maps/array.hpp"
#include "runtime/maps/hash_table.hpp"
#include "runtime/maps/kinds.hpp"
#include "runtime/maps/lpm.hpp"

// A lookup in a large map waits for memory, often more than once. A program's scout (jit/scout/)
// overlaps those waits: it takes each step of the lookup for a whole burst before the next.
namespace xb::runtime {

// What one step hands to the next.
struct Probe {
  const Map* map;  // The scout notes these two.
  u32 frame_index;
  union {
    struct {
      u32 hash;
      u32 bucket;  // In bytes from the first; past 4 GiB it is wrong, which costs only time.
    } hashed;
    u32 key[5];
  };
};

// Whether it may outgrow a core's own caches.
XB_INLINE bool is_worth_prefetching(const MapShape& shape) {
  constexpr u32 kFewestEntries = 4096;
  constexpr u64 kSmallestArray = 512 << 10;
  switch (structure_of(shape)) {
    case Structure::array:
      return shape.max_entries > 1 && shape.max_entries * value_stride(shape) >= kSmallestArray;
    case Structure::hash:
      return shape.max_entries >= kFewestEntries;
    case Structure::lpm:
      return shape.max_entries >= kFewestEntries && shape.key_size <= sizeof(Probe::key);
    default:
      return false;
  }
}

// How often xb_prefetch_next follows xb_prefetch_first.
XB_INLINE u32 later_prefetch_steps(const MapShape& shape) {
  if (structure_of(shape) == Structure::lpm) return lpm::prefetch_steps(shape) - 1;
  return structure_of(shape) == Structure::hash ? 1 : 0;
}

}  // namespace xb::runtime
