#pragma once

#include "runtime/maps/hash_table.hpp"
#include "runtime/maps/kinds.hpp"

// A lookup in a large hash map waits for memory twice: for the bucket, then for the element. A
// worker overlaps those waits across a burst, by running the program's scout (jit/scout/) on every
// frame for each step in turn, before it runs the program.
namespace xb::runtime {

enum class PrefetchStep : u64 { bucket, element };

// Whether it may outgrow a core's own caches.
XB_INLINE bool is_worth_prefetching(const MapShape& shape) {
  constexpr u32 kFewestEntries = 16384;
  return structure_of(shape) == Structure::hash && shape.max_entries >= kFewestEntries;
}

}  // namespace xb::runtime
