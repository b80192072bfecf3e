#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "broker/programs/program.hpp"

namespace xb::broker {

// A bpf_timer holds the program of its callback. Programs set callbacks without telling us, so this
// holds each that could, and looks at the timers once nothing else does.
class TimerCallbacks {
 public:
  using ListMaps = std::function<std::vector<std::shared_ptr<Map>>()>;

  // Does nothing for a program that sets no callback.
  void hold(const std::shared_ptr<Program>& program);
  // Lets go of those that only we hold and no timer in these maps calls. Returns whether any went.
  bool release_unused(const ListMaps& maps_with_timers);

 private:
  Mutex mutex_{Rank::timers};
  std::vector<std::shared_ptr<Program>> programs_;
};

}  // namespace xb::broker
