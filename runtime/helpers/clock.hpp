#pragma once

#include <ctime>

#include "base/types.hpp"
#include "runtime/inline.hpp"

namespace xb::runtime {

constexpr u64 kNanosecondsPerSecond = 1'000'000'000;

XB_INLINE u64 nanoseconds_on(clockid_t clock) {
  timespec now;
  clock_gettime(clock, &now);
  return static_cast<u64>(now.tv_sec) * kNanosecondsPerSecond + now.tv_nsec;
}

}  // namespace xb::runtime
