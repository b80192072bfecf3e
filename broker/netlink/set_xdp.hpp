#pragma once

#include "broker/attach/attachments.hpp"

namespace xb::broker {

// Carries out requests with IFLA_XDP, with the kernel's checks in the kernel's order.
struct XdpSetter {
  const Tenants& tenants;
  const Handles& handles;
  Attachments& attachments;

  // It was sent on a socket in `network`. A failure's `why` suits an extended ACK. For
  // `may_be_done`, see Attachments::Change.
  Result<> set(Call& call, const std::shared_ptr<NetworkNamespace>& network,
               const NetlinkMessage& request, bool may_be_done) const;
};

}  // namespace xb::broker
