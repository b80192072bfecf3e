#pragma once

#include <atomic>

#include "runtime/helpers/timers.hpp"

namespace xb::runtime {

// All of a timer's state lies in its map, so it outlives this process. The map's code zeroes it
// whenever the element goes, from any thread or process.
struct Timer {
  struct Setup {
    u64 clock_plus_one : 4;  // 0 before bpf_timer_init.
    u64 cpu : 12;            // Where it was last started, and so runs.
    u64 callback : 16;
    u64 program_id : 32;  // 0 while there is no callback.
  };

  // Applies `change` to the setup, unless the timer is not initialised. Gives the previous setup.
  template <typename Change>
  Setup update(Change change) {
    Setup before = setup;
    while (before.clock_plus_one != 0) {
      Setup after = before;
      change(after);
      if (setup.compare_exchange_weak(before, after)) break;
    }
    return before;
  }

  std::atomic<Setup> setup;
  std::atomic<u64> deadline;  // On the monotonic clock; 0 while it is not pending.
};
static_assert(sizeof(Timer) == sizeof(bpf_timer) && std::atomic<Timer::Setup>::is_always_lock_free);

}  // namespace xb::runtime
