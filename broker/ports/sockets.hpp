#pragma once

#include <linux/bpf.h>
#include <linux/if_ether.h>

#include "broker/ports/port.hpp"

// The sockets that we make for the dataplane, which may not make its own.
namespace xb::broker {

Result<protocol::OpenNetwork> open_packet_sockets(const NetworkNamespace& network, u32 workers);

struct QueueCounts {
  u32 rx = 1;
  u32 tx = 1;
};

// Those that are in use now.
Result<QueueCounts> count_queues(const InterfaceRef& interface, const Interface& details);

// An AF_XDP socket with its memory and rings, not yet bound.
Result<Fd> create_xsk(const NetworkNamespace& network, const protocol::XskPlan& plan);

// Binds each socket to the queue of its position, in the best way that the driver offers.
Result<protocol::XskBinding> bind_xsks(const std::vector<SharedFd>& sockets,
                                       const Interface& details, Steering mode);

// The last close of such a socket waits some 15 ms for a grace period, and a process that ends
// closes its sockets one by one. So we hold copies of the dataplane's, and close them with this,
// where all wait at once.
void close_together(std::vector<SharedFd> sockets);

// The largest whose frames, with two VLAN tags, fit one buffer of an AF_XDP socket.
constexpr u32 kLargestOneBufferMtu = protocol::kXskChunkSize - XDP_PACKET_HEADROOM - ETH_HLEN - 8;

}  // namespace xb::broker
