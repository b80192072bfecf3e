#pragma once

#include <unistd.h>
#include <atomic>
#include <chrono>
#include <memory>
#include <thread>

namespace xb::broker {

// Lets the broker end between two requests, and not in one.
class Gate {
 public:
  using Pass = std::unique_ptr<Gate, void (*)(Gate*)>;

  // For one who has a pass, to give to a thread that goes on with the request.
  Pass another_pass() {
    ++passes_;
    return {this, [](Gate* gate) { --gate->passes_; }};
  }

  // Once the gate is closed, this never returns.
  Pass enter() {
    Pass pass = another_pass();
    if (!is_closed_) return pass;
    pass.reset();
    for (;;) ::pause();
  }

  // Returns whether every pass came back in time.
  bool close(std::chrono::seconds patience) {
    is_closed_ = true;
    const auto deadline = std::chrono::steady_clock::now() + patience;
    while (passes_ != 0 && std::chrono::steady_clock::now() < deadline)
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    return passes_ == 0;
  }

 private:
  std::atomic<int> passes_ = 0;
  std::atomic<bool> is_closed_ = false;
};

}  // namespace xb::broker
