#pragma once

#include "broker/attach/attachments.hpp"
#include "broker/kernel/gateway.hpp"
#include "broker/netlink/client_socket.hpp"

namespace xb::broker {

// Carries out requests with IFLA_XDP, with the kernel's checks in the kernel's order.
struct XdpSetter {
  const Tenants& tenants;
  const Handles& handles;
  Attachments& attachments;
  const Registry& registry;
  const Gateway& gateway;

  // Whether it attaches or detaches a program that has fallen back. If so, its fds are handed over.
  Result<bool> leaves_to_kernel(Call& call, const ClientSocket& socket,
                                const NetlinkMessage& request) const;

  // It was sent on a socket in `network`. A failure's `why` suits an extended ACK. For
  // `may_be_done`, see Attachments::Change.
  Result<> set(Call& call, const std::shared_ptr<NetworkNamespace>& network,
               const NetlinkMessage& request, bool may_be_done) const;
};

}  // namespace xb::broker
