#pragma once

#include <functional>

#include "broker/attach/rules.hpp"

// Rewrites what the kernel says to a client.
namespace xb::broker {

// What the kernel has said of one interface's XDP hook.
struct KernelXdp {
  u32 interface_index = 0;
  std::optional<i32> netnsid;  // If the interface lies in another namespace than the socket.
  u32 program_id = 0;          // In native or generic mode; 0 for none.
};

// What to say instead: nothing leaves the kernel's words, and a state without a program says that
// there is none.
using XdpView = std::function<std::optional<XdpState>(const KernelXdp&)>;

// The message as the client is to see it: an envelope unwrapped, or a link's IFLA_XDP replaced.
// Nothing if it stays as it is.
std::optional<Bytes> rewrite_reply(const NetlinkMessage& reply, const XdpView& view);

// The part of a datagram that one receive call gets.
struct Portion {
  Bytes bytes;
  u32 next_message = 0;  // Where the next call goes on; 0 once the datagram is used up.
};

// Rewrites a datagram from its `first_message` on. If the kernel's datagram would have fitted in
// `room` and ours does not, it ends at a message boundary. Lists of links lack our pass device, so
// the portion may be empty.
Portion rewrite_datagram(ByteView datagram, u32 first_message, u64 room, const XdpView& view);

}  // namespace xb::broker
