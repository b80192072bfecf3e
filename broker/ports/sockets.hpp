#pragma once

#include "broker/ports/ports.hpp"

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

// Whether the frames of that MTU fit one buffer of an AF_XDP socket.
bool fits_one_buffer(u32 mtu);

}  // namespace xb::broker
