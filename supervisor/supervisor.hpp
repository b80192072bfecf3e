#pragma once

#include <functional>

#include "protocol/supervisor.hpp"

namespace xb::supervisor {

// The argument with which the supervisor runs its own executable, which must call run_broker().
constexpr const char* kBrokerSubcommand = "broker-process";

struct Supervision {
  protocol::Settings settings;
  std::string metrics_address;  // Empty for no endpoint.
  // Everything stops when this fd hangs up, as on SIGTERM.
  int lifeline = -1;
  // Each is called once: when requests are first answered, and when the ports are first open.
  std::function<void()> on_serving = [] {};
  std::function<void()> on_forwarding = [] {};
  // Called on SIGHUP, for settings of which those that need no restart are then applied.
  std::function<Result<protocol::Settings>()> reload;
};

// Runs a broker and a dataplane, and restarts each when it dies, until `stop`, SIGTERM or SIGINT.
// Fails with EADDRINUSE if another supervisor has the directory. The caller has no other thread.
Result<> supervise(const Supervision& supervision);

}  // namespace xb::supervisor
