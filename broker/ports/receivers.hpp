#pragma once

#include <map>

#include "broker/ports/sockets.hpp"

namespace xb::broker {

// An interface on whose RX queues a port has sockets: its own, or a slave.
struct Receiver {
  Interface details;
  QueueCounts queues;
  u32 ring_size = 0;  // Of each RX queue, if it is a NIC.
  bool has_gro = false;
};

// Whether the interface's driver puts its XDP program on its slaves, as a bond's does.
bool runs_xdp_on_slaves(const NetworkNamespace& network, const Interface& details);

Result<std::vector<Receiver>> find_receivers(const NetworkNamespace& network,
                                             const Interface& details, bool with_slaves);

// The frames that a NIC has had no room for, by its driver's `ethtool -S`.
u64 losses_among(const std::map<std::string, u64>& statistics, std::string_view driver);
Result<u64> count_nic_losses(const NetworkNamespace& network, const Interface& details);

}  // namespace xb::broker
