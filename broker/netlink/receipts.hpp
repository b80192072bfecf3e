#pragma once

#include <optional>

#include "base/shared_memory.hpp"
#include "broker/common/locks.hpp"
#include "broker/state/vault.hpp"

namespace xb::broker {

// How far a socket's last call got, so that a new broker that repeats the call can finish it. Else
// a client would wait for ever for a reply that it already has, or hear that an attach has failed
// which in fact took effect.
struct Receipt {
  u64 socket_cookie = 0;
  u64 notification_id = 0;
  u32 next_message = 0;  // For a receive, 0 once its datagram is used up.
  // Of a receive, which keeps its receipt after it writes to the client and before it takes the
  // datagram off the socket.
  u64 datagram_digest = 0;
  i64 returned = 0;
};

// The receipts of the sockets that were used last, in memory that outlives the broker.
class Receipts {
 public:
  Result<> open(Vault& vault, const RecordType& type);

  [[nodiscard]] std::optional<Receipt> of_socket(u64 cookie) const;
  void keep(const Receipt& receipt);

 private:
  struct Slot;
  [[nodiscard]] std::span<Slot> slots() const;

  mutable Mutex mutex_{Rank::table};
  Mapping memory_;
};

}  // namespace xb::broker
