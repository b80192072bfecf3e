#pragma once

#include <list>
#include <mutex>

#include "broker/calls/call.hpp"

namespace xb::broker {

// Serves the seccomp listeners, each until the last process behind it has gone.
class Sessions {
 public:
  struct Summary {
    pid_t first_process = 0;
    u64 calls = 0;
  };

  explicit Sessions(Broker& broker) : broker_(broker) {}

  // Takes over the predecessor's listeners, and answers the calls that it died in.
  Result<> restore();
  Result<> add(SharedFd listener, pid_t first_process, const SessionOptions& options);
  [[nodiscard]] std::vector<Summary> summaries() const;

 private:
  Broker& broker_;
};

}  // namespace xb::broker
