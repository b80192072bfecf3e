#pragma once

#include "base/types.hpp"

namespace xb::runtime {

// The newest verifiers accept loops and recursion that they cannot bound. As in the kernel, a
// program that then runs too long or too deep is cancelled: it lets go of what it holds and
// returns 0. Only compiled code and runtime/control_flow/ touch this.
struct Guard {
  static constexpr u32 kRoundsBetweenChecks = 0xffff;
  // Each takes a register or a stack slot.
  static constexpr u32 kMaxRecords = 272;
  struct Landing;

  u32 rounds_left = kRoundsBetweenChecks;
  u32 record_count = 0;
  Landing* landing = nullptr;
  u32* lock = nullptr;
  void* records[kMaxRecords] = {};  // Reserved in ring buffers.
};

}  // namespace xb::runtime
