#pragma once

#include "runtime/execution.hpp"

namespace xb::runtime {

// What a struct bpf_timer in a map's value holds. Zeroing it cancels and frees the timer.
struct Timer;

// The timers of the process that runs programs. Results are the helpers': 0, 1 or a negative errno.
class Timers {
 public:
  virtual i64 init(Timer& timer, u32 clock) = 0;
  virtual i64 set_callback(Timer& timer, Function callback) = 0;
  virtual i64 start(const Execution& execution, Timer& timer, u64 nanoseconds, u64 flags) = 0;
  virtual i64 cancel(Timer& timer) = 0;

  // Called after each map or program has been published in Objects, so that the timers of an
  // earlier process go on.
  virtual void on_map_loaded(const Map& map) = 0;
  virtual void on_program_loaded() = 0;

 protected:
  ~Timers() = default;
};

}  // namespace xb::runtime
