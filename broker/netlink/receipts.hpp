#pragma once

#include <mutex>
#include <optional>

#include "base/shared_memory.hpp"
#include "broker/supervisor/vault.hpp"

namespace xb::broker {

// What a socket's last receive call got. It is written after the client's memory and before the
// datagram is taken off the socket, so a new broker that repeats the call can finish it; otherwise
// the client would wait for ever for a reply that it already has.
struct Receipt {
  u64 socket_cookie = 0;
  u64 notification_id = 0;
  i64 returned = 0;
  u64 datagram_digest = 0;
  u32 next_message = 0;  // Where the next call goes on in that datagram; 0 once it is used up.
};

// The receipts of the sockets that received last, in memory that outlives the broker.
class Receipts {
 public:
  Result<> open(Vault& vault);

  [[nodiscard]] std::optional<Receipt> of_socket(u64 cookie) const;
  void keep(const Receipt& receipt);

 private:
  struct Slot;
  [[nodiscard]] std::span<Slot> slots() const;

  mutable std::mutex mutex_;
  Mapping memory_;
};

}  // namespace xb::broker
