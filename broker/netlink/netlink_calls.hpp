#pragma once

#include "broker/netlink/receipts.hpp"
#include "broker/netlink/turns.hpp"

namespace xb::broker {

// What the calls on route netlink sockets share.
class NetlinkCalls {
 public:
  // Takes over what the predecessor knew of calls in flight. Call it before any is served.
  Result<> restore(Vault& vault) {
    TRY(sent.open(vault, "netlink/sent"));
    return received.open(vault, "netlink/received");
  }

  Receipts sent;
  Receipts received;
  Turns acknowledging;  // By socket.
  Turns receiving;      // By socket.
  Turns numbering;      // By process: two of its threads must not pick the same fd number.
};

}  // namespace xb::broker
