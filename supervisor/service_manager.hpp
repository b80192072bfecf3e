#pragma once

#include <chrono>
#include "base/durable/fd_holder.hpp"

namespace xb::supervisor {

// What systemd is told. Without it, these do nothing.
class ServiceManager {
 public:
  // A broker that `run` starts inside some other unit must not speak for that unit.
  explicit ServiceManager(bool is_for_us);

  [[nodiscard]] bool is_present() const { return is_present_; }
  // What it has kept for us in its fd store.
  [[nodiscard]] HeldFds take_stored_fds() const;

  void announce_readiness() const;
  // An empty problem means health.
  void show_status(const std::string& problem) const;
  // Call it several times a second.
  void feed_watchdog();
  void store(const std::string& name, int fd) const;
  void remove(const std::string& name) const;

 private:
  using Clock = std::chrono::steady_clock;

  bool is_present_;
  std::chrono::microseconds watchdog_period_{0};
  Clock::time_point next_feeding_;
};

}  // namespace xb::supervisor
