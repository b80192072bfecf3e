#pragma once

#include "broker/netlink/attachment_view.hpp"
#include "broker/netlink/receipts.hpp"

namespace xb::broker {

// Serves any call that receives on an fd in a window. We receive for the client even what needs no
// rewriting: a call left to the kernel could get a later datagram than the one that we had seen.
class NetlinkReceiver {
 public:
  explicit NetlinkReceiver(const AttachmentLookup& lookup) : lookup_(lookup) {}

  // Takes over what the predecessor knew of calls in flight, which makes them repeatable.
  Result<> restore(Vault& vault) { return receipts_.open(vault, {"netlink-received", 1}); }
  std::vector<Syscall> syscalls();

 private:
  Result<Reply> receive(Call& call);

  AttachmentLookup lookup_;
  Receipts receipts_;
  Turns<> turns_;  // By socket.
};

}  // namespace xb::broker
