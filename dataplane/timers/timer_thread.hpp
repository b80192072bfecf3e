#pragma once

#include "dataplane/cpu_slots.hpp"

namespace xb::dataplane {

// Runs the callbacks of bpf_timers. Sets `host.timers`.
class TimerThread {
 public:
  TimerThread(CpuSlots& slots, runtime::Host& host);
  ~TimerThread();
};

}  // namespace xb::dataplane
