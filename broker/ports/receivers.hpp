#pragma once

#include "broker/ports/sockets.hpp"

namespace xb::broker {

// An interface on whose RX queues a port has sockets: its own, or a slave.
struct Receiver {
  Interface details;
  QueueCounts queues;
};

// Whether the interface's driver puts its XDP program on its slaves, as a bond's does.
bool runs_xdp_on_slaves(const NetworkNamespace& network, const Interface& details);

Result<std::vector<Receiver>> find_receivers(const NetworkNamespace& network,
                                             const Interface& details, bool with_slaves);

}  // namespace xb::broker
