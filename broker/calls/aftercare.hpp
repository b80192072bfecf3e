#pragma once

#include "base/durable/fd_holder.hpp"
#include "broker/calls/session.hpp"

namespace xb::broker {

// Serves the clients that outlive the last broker. Were their listeners closed, every trapped call
// would give ENOSYS. Here bpf() gives ENOTCONN, and all else goes to the kernel.
class Aftercare {
 public:
  // Answers the calls that the broker had in hand.
  static void finish_calls(const Session::Record& session);

  // Takes those of the fds that are listeners.
  explicit Aftercare(const HeldFds& fds);
  [[nodiscard]] bool has_clients() const { return !listeners_.empty(); }
  // Returns when the last has gone.
  void serve();

 private:
  void serve_once(int timeout_ms);

  std::vector<SharedFd> listeners_;
};

}  // namespace xb::broker
