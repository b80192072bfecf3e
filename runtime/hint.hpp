#pragma once

#include <array>

#include "base/types.hpp"

namespace xb::runtime {

constexpr u32 kBurstSize = 64;
// How many of a program's lookups can have hints.
constexpr u32 kMostHints = 16;

// Where a scout saw each frame's key for one lookup in a hash map. The program checks a hint
// against the map, so it may be stale, or even another program's.
struct HintRow {
  static constexpr u32 kNone = UINT32_MAX;

  constexpr HintRow() {
    for (u32& element : elements) element = kNone;
  }

  u32 elements[kBurstSize] = {};
  u32 buckets[kBurstSize] = {};  // In bytes from the first.
  u32 slots[kBurstSize] = {};
};

// By the lookup's number. The last row takes those that nobody will read.
using Hints = std::array<HintRow, kMostHints + 1>;
inline constexpr Hints kNoHints;

}  // namespace xb::runtime
