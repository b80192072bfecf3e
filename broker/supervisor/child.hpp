#pragma once

#include <chrono>

#include "base/channel.hpp"
#include "base/process/process.hpp"

namespace xb::broker {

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

// The least time between two starts of a child, given the previous such interval and how the child
// ended. It grows in a crash loop, and stays well below the second within which we promise service.
std::chrono::milliseconds restart_interval(std::chrono::milliseconds previous,
                                           Child::Clock::duration lifetime, const Exit& exit);

}  // namespace xb::broker
