#pragma once

#include <map>
#include <mutex>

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

  explicit Sessions(Broker& broker) : broker_(broker) {}

  // Takes over the predecessor's listeners, and answers the calls that it died in.
  Result<> restore();
  Result<> add(SharedFd listener, pid_t first_process, const SessionOptions& options);
  [[nodiscard]] std::vector<Summary> summaries() const;

 private:
  Result<> serve(Session::Record record);
  void end(u64 number);
  void watch_for_stalls();

  Broker& broker_;
  mutable std::mutex mutex_;
  std::condition_variable has_sessions_;
  std::map<u64, std::shared_ptr<Session>> sessions_;
  u64 last_number_ = 0;
};

}  // namespace xb::broker
