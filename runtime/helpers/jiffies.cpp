#include "runtime/helpers/clock.hpp"
#include "runtime/helpers/helpers.hpp"

namespace xb::runtime {
namespace {

// The coarse clock advances once a jiffy, so its resolution tells the kernel's HZ.
u64 nanoseconds_per_jiffy() {
  timespec resolution{};
  clock_getres(CLOCK_MONOTONIC_COARSE, &resolution);
  return resolution.tv_nsec;
}

}  // namespace

u64 xb_jiffies64(Execution*) {
  static const u64 tick = nanoseconds_per_jiffy();
  // The kernel starts counting five minutes before the low 32 bits wrap.
  static const u64 at_boot = (u64{1} << 32) - 300 * ((kNanosecondsPerSecond + tick / 2) / tick);
  return at_boot + (nanoseconds_on(CLOCK_MONOTONIC_COARSE) + tick / 2) / tick;
}

}  // namespace xb::runtime
