#pragma once

#include "base/channel.hpp"
#include "dataplane/ports/port_table.hpp"
#include "dataplane/test_run/test_runner.hpp"
#include "dataplane/timers/timer_thread.hpp"

namespace xb::dataplane {

// Serves whichever broker the supervisor last announced. Workers do not depend on it, so frames
// keep moving while there is none.
class ControlLoop {
 public:
  ControlLoop(ObjectStore& store, TestRunner& test_runner, PortTable& ports, TimerThread& timers)
      : store_(store), test_runner_(test_runner), ports_(ports), timers_(timers) {}

  // Returns when the supervisor closes its channel, which asks us to end, or when a device needs a
  // new dataplane.
  Result<> run(const Channel& supervisor);

 private:
  Result<> serve_request();

  ObjectStore& store_;
  TestRunner& test_runner_;
  PortTable& ports_;
  TimerThread& timers_;
  Channel broker_;
};

}  // namespace xb::dataplane
