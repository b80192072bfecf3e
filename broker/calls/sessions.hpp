#pragma once

#include <map>

#include "broker/calls/session.hpp"

namespace xb::broker {

// Serves the seccomp listeners, each until the last process behind it has gone.
class Sessions {
 public:
  struct Summary {
    pid_t first_process = 0;
    u64 calls = 0;
    std::string container;
  };

  Sessions(Vault& vault, Dispatcher& dispatcher) : vault_(vault), dispatcher_(dispatcher) {}

  // The first takes over the predecessor's listeners, and the second answers the calls it died in.
  Result<> restore();
  void resume();
  [[noreturn]] void watch_for_stalls();
  Result<> add(SharedFd listener, pid_t first_process, const SessionOptions& options);
  [[nodiscard]] std::vector<Summary> summaries() const;
  // Those of the newest session with that key.
  [[nodiscard]] std::optional<SessionOptions> options_of(const std::string& container_key) const;

 private:
  Result<> enter(Session::Record record);
  void end(u64 number);

  Vault& vault_;
  Dispatcher& dispatcher_;
  mutable Mutex mutex_{Rank::sessions};
  std::condition_variable_any has_sessions_;
  std::map<u64, std::shared_ptr<Session>> sessions_;
  u64 last_number_ = 0;
};

}  // namespace xb::broker
