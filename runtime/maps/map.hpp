#pragma once

#include "base/linux_bpf.hpp"
#include "base/types.hpp"

namespace xb::runtime {

constexpr i32 kNoField = -1;
constexpr u64 kHugePageSize = 2U << 20;

// All that decides a map's layout and behaviour. Compiled code holds it as a constant.
struct MapShape {
  u32 type = 0;
  u32 key_size = 0;
  u32 value_size = 0;
  u32 max_entries = 0;
  u32 flags = 0;
  u32 cpus = 0;  // Possible CPUs.
  u64 extra = 0;
  i32 spin_lock_offset = kNoField;
  i32 timer_offset = kNoField;
};

// One process's view of a map. The view is private and trusted; what `memory` holds is not.
// An array's values start at `memory`, at a stride rounded up to 8 bytes.
struct Map {
  MapShape shape;
  u8* memory = nullptr;
  u64 seed = 0;
  u64 id = 0;
};

// A helper's map. The compiler knows such a parameter by its stated alignment.
using MapArgument __attribute__((align_value(8))) = const Map*;

// The size of `Map::memory` in whole pages. Memory that is all zero is an empty map.
u64 memory_size(const MapShape& shape);

}  // namespace xb::runtime
