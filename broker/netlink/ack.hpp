#pragma once

#include "base/result.hpp"
#include "broker/network/netlink_message.hpp"

// Our ACKs, and how they get into a client's socket.
//
// We send an ACK to the kernel, on the client's socket, inside an envelope of a type that the
// kernel does not know. Its refusal quotes the envelope, and we unwrap that when the client
// receives it. So the ACK comes from port 0, wakes epoll, keeps its place in the queue and survives
// a broker's death. A receiver that bypasses us sees the refusal, never a false success.
namespace xb::broker {

// What the socket has asked of its ACKs.
struct AckStyle {
  u32 port = 0;
  bool capped = false;    // NETLINK_CAP_ACK
  bool extended = false;  // NETLINK_EXT_ACK
};

// As the kernel would build it; an error's `why` is the extended ACK's text.
Bytes build_ack(const NetlinkMessage& request, const Result<>& outcome, const AckStyle& style);

Bytes wrap_in_envelope(ByteView ack);
// The ACK inside, if `reply` is the kernel's refusal of an envelope.
std::optional<ByteView> unwrap_envelope(const NetlinkMessage& reply);

}  // namespace xb::broker
