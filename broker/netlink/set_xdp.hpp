#pragma once

#include "broker/calls/call.hpp"
#include "broker/network/namespace.hpp"
#include "broker/network/netlink_message.hpp"

namespace xb::broker {

// Carries out a request with IFLA_XDP that was sent on a socket in `network`, with the kernel's
// checks in the kernel's order. A failure's `why` suits an extended ACK. For `may_be_done`,
// see Attachments::Change.
Result<> set_xdp(Call& call, const std::shared_ptr<NetworkNamespace>& network,
                 const NetlinkMessage& request, bool may_be_done);

}  // namespace xb::broker
