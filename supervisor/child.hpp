#pragma once

#include <chrono>

#include "base/channel.hpp"
#include "base/process/process.hpp"

namespace xb::supervisor {

// A process that the supervisor keeps running, and the channel to it.
class Child {
 public:
  using Clock = std::chrono::steady_clock;

  Child(std::string name, Command command) : name_(std::move(name)), command_(std::move(command)) {}
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;
  ~Child() { process_.kill_and_reap(); }

  [[nodiscard]] const std::string& name() const { return name_; }
  [[nodiscard]] const Process& process() const { return process_; }
  [[nodiscard]] const Channel& channel() const { return channel_; }
  // When to start it; never while it runs.
  [[nodiscard]] Clock::time_point due() const { return process_ ? Clock::time_point::max() : due_; }

  Result<> start();
  // Once its process has ended. The channel keeps its last messages until the next start.
  Result<Exit> reap();

 private:
  std::string name_;
  Command command_;
  Process process_;
  Channel channel_;
  Clock::time_point started_;
  Clock::time_point due_;
  std::chrono::milliseconds interval_{0};
};

}  // namespace xb::supervisor
