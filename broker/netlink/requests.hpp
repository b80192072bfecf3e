#pragma once

#include "base/result.hpp"
#include "broker/network/netlink_message.hpp"

// Reads the requests in a datagram that holds one for XDP. A failure's `why` suits an extended ACK.
namespace xb::broker {

// An RTM_NEWLINK or RTM_SETLINK request with IFLA_XDP.
bool is_xdp_request(const NetlinkMessage& message);

// The fds of the programs that a request would attach as tc filters, actions or on routes.
std::vector<u32> program_fds_in(const NetlinkMessage& message);

// What a request's IFLA_XDP asks for.
struct XdpAttribute {
  std::optional<i32> fd;  // Negative detaches; without one, nothing changes.
  i32 expected_fd = -1;
  u32 flags = 0;
};
Result<XdpAttribute> parse_xdp_attribute(const NetlinkMessage& request);

// All else that the request changes, as a request of its own for the interface `index`; nothing if
// it changes nothing else. CAP_NET_ADMIN over the namespace is all that it needs.
Result<std::optional<NetlinkRequest>> without_xdp(const NetlinkMessage& request, u32 index);

// We must send the datagram's other messages for the client. That is safe only where the outcome
// depends on nothing of the sender's but one capability: not on its fds, nor on its view of pids.
enum class Needs { nothing, net_admin };
Result<Needs> vet_for_forwarding(const NetlinkMessage& message);

}  // namespace xb::broker
