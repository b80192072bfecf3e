#pragma once

#include "broker/bpf/request.hpp"
#include "broker/verify/verifier.hpp"

namespace xb::broker {

// The buffer in which a client gets the verifier's log.
class ClientLog {
 public:
  // From the command's own fields, or from bpf()'s common attributes. `true_size` is a field of
  // `request.attr`.
  static Result<ClientLog> open(const Request& request, u64 address, u32 size, u32 level,
                                const u32& true_size);

  [[nodiscard]] const LogRequest& wanted() const { return wanted_; }

  // Writes the log, and fails as the verdict does.
  Result<> deliver(const Verdict& verdict) const;
  // Refuses a load for a reason of our own, which follows what the verifier has said.
  [[nodiscard]] Failure refuse(const Error& error, Verdict so_far = {}) const;

 private:
  explicit ClientLog(const Client& client) : client_(&client) {}

  const Client* client_;
  u64 address_ = 0;
  LogRequest wanted_;
  std::vector<u64> true_size_addresses_;
};

}  // namespace xb::broker
