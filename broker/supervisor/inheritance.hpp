#pragma once

#include "broker/supervisor/vault.hpp"
#include "protocol/supervisor.hpp"

namespace xb::broker {

// What a broker gets from the supervisor when it starts.
struct Inheritance {
  protocol::Settings settings;
  std::unique_ptr<Vault> vault;
  Fd control_socket;
  Channel bpffs;
  Channel
      dataplanes;  // Carries a protocol::PeerStarted for the current dataplane and each new one.
};

Result<Inheritance> inherit_from_supervisor();

}  // namespace xb::broker
