#include <cerrno>
#include <ctime>

#include "runtime/helpers/helpers.hpp"

namespace xb::runtime {

i64 xb_timer_init(Execution* execution, Timer* timer, MapArgument, u64 clock) {
  if (clock != CLOCK_MONOTONIC && clock != CLOCK_REALTIME && clock != CLOCK_BOOTTIME) {
    return -EINVAL;
  }
  return execution->host->timers->init(*timer, clock);
}

i64 xb_timer_set_callback(Execution* execution, Timer* timer, Function callback) {
  return execution->host->timers->set_callback(*timer, callback);
}

i64 xb_timer_start(Execution* execution, Timer* timer, u64 nanoseconds, u64 flags) {
  if ((flags & ~(abi::kTimerAbsolute | abi::kTimerCpuPin)) != 0) return -EINVAL;
  return execution->host->timers->start(*execution, *timer, nanoseconds, flags);
}

i64 xb_timer_cancel(Execution* execution, Timer* timer) {
  return execution->host->timers->cancel(*timer);
}

}  // namespace xb::runtime
