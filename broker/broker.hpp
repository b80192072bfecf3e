#pragma once

#include <memory>

#include "protocol/supervisor.hpp"

namespace xb::broker {

class Attachments;
class DataplaneLink;
class Handles;
class NetlinkCalls;
class Networks;
class Ports;
class Publisher;
class Registry;
class RunStatistics;
class Sessions;
class Store;
class Streams;
class Tenants;
class Vault;
class Verifier;

// The parts of the broker process. Each is safe to call from any thread and lasts until the process
// ends, so no destructor runs: what must survive a restart is in the vault already.
struct Broker {
  protocol::Settings settings;
  Vault* vault = nullptr;
  const Store* store = nullptr;
  Registry* registry = nullptr;
  Tenants* tenants = nullptr;
  Verifier* verifier = nullptr;
  DataplaneLink* dataplane = nullptr;
  Publisher* publisher = nullptr;
  RunStatistics* statistics = nullptr;
  Handles* handles = nullptr;
  Streams* streams = nullptr;
  Networks* networks = nullptr;
  Ports* ports = nullptr;
  Attachments* attachments = nullptr;
  NetlinkCalls* netlink = nullptr;
  Sessions* sessions = nullptr;
};

// The broker process, as the supervisor starts it. Returns only on failure.
Result<> run_broker();

}  // namespace xb::broker
