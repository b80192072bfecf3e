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
Result<QueueCounts> count_queues(const NetworkNamespace& network, const Interface& details);

// Whether an AF_XDP socket is bound to one of them. Only for a driver without zero-copy.
Result<bool> has_bound_queue(const NetworkNamespace& network, const Interface& details);

// An AF_XDP socket with its memory and rings, not yet bound.
Result<Fd> create_xsk(const NetworkNamespace& network, const protocol::XskPlan& plan);

// Binds a socket to each of an interface's queues, in the best way that the driver offers.
class XskBinder {
 public:
  XskBinder(const Interface& details, Steering mode);

  Result<protocol::XskBinding> bind(int socket, u32 queue);
  // Empty if they have zero-copy.
  [[nodiscard]] const std::string& why_copying() const { return why_copying_; }

 private:
  u32 ifindex_;
  std::vector<u16> choices_;  // Of flags. One that fails is not tried for later queues.
  std::string why_copying_;
};

// The last close of such a socket waits some 15 ms for a grace period. With this many wait at once,
// and we do not.
void close_soon(SharedFd socket);

// The largest whose frames, with two VLAN tags, fit one buffer of an AF_XDP socket.
constexpr u32 kLargestOneBufferMtu = protocol::kXskChunkSize - XDP_PACKET_HEADROOM - ETH_HLEN - 8;

}  // namespace xb::broker
