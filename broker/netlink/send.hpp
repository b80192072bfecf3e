#pragma once

#include "broker/calls/refusals.hpp"
#include "broker/netlink/receipts.hpp"
#include "broker/netlink/set_xdp.hpp"

namespace xb::broker {

// Serves any call that sends on an fd in a window. All but a datagram with a request for XDP is
// left to the kernel, which grants nothing that the client lacks, whatever the bytes have become by
// then.
class NetlinkSender {
 public:
  NetlinkSender(Networks& networks, Refusals& refusals, const XdpSetter& setter)
      : networks_(networks), refusals_(refusals), setter_(setter) {}

  // Takes over what the predecessor knew of calls in flight, which makes them repeatable.
  Result<> restore(Vault& vault) { return receipts_.open(vault, {"netlink-sent", 1}); }
  std::vector<Syscall> syscalls();

 private:
  Result<Reply> send(Call& call);

  Networks& networks_;
  Refusals& refusals_;
  XdpSetter setter_;
  Receipts receipts_;
  Turns<> acknowledging_;  // By socket.
};

}  // namespace xb::broker
