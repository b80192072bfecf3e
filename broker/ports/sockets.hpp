#pragma once

#include <linux/bpf.h>
#include <linux/if_ether.h>

#include "broker/ports/port.hpp"

// The sockets that we make for the dataplane, which may not make its own.
namespace xb::broker {

// It only sends, and each frame has a virtio_net_hdr before it.
Result<Fd> open_packet_socket(const NetworkNamespace& network);
// One whose frames skip the qdisc and tc, like XDP's own.
Result<Fd> open_wire_socket(const NetworkNamespace& network);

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

// The last close of such a socket waits some 15 ms for a grace period. With this many wait at once,
// and we do not.
void close_soon(SharedFd socket);

// The largest whose frames, with two VLAN tags, fit one buffer of an AF_XDP socket.
constexpr u32 kLargestOneBufferMtu = protocol::kXskChunkSize - XDP_PACKET_HEADROOM - ETH_HLEN - 8;

}  // namespace xb::broker
