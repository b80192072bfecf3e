#pragma once

#include "supervisor/supervisor.hpp"

namespace xb::supervisor {

// Answers on the broker's sockets while no broker can start, so that `status`, the metrics, `stop`
// and `restart` always work.
struct StandIn {
  const Supervision& supervision;
  std::function<void()> stop;
  std::function<void(SharedFd connection)> restart;

  // Each takes one connection, if one is waiting.
  void serve_control(int listening, const protocol::Outage& outage) const;
  void serve_metrics(int listening, const protocol::Outage& outage) const;
};

}  // namespace xb::supervisor
