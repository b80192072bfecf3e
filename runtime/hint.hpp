#pragma once

#include "base/types.hpp"

namespace xb::runtime {

constexpr u32 kBurstSize = 64;
// How many of a program's lookups can have hints.
constexpr u32 kMostHints = 16;

// Where a scout saw a frame's key in a hash map. The program checks it against the map, so it may
// be stale, or even another program's.
struct Hint {
  u32 element = 0;  // 0 for none.
  u32 place = 0;    // The bucket's number and, in the low 4 bits, the slot's.
};

}  // namespace xb::runtime
