#pragma once

#include "broker/network/namespace.hpp"

namespace xb::broker {

// Knows whether nftables has a chain on the egress of any interface of a namespace.
class EgressChains {
 public:
  static Result<EgressChains> watch(const NetworkNamespace& network);

  // Readable when the answer may have changed.
  [[nodiscard]] int fd() const { return events_.fd(); }
  Result<bool> exist(const NetworkNamespace& network);

 private:
  explicit EgressChains(RouteSocket events) : events_(std::move(events)) {}

  RouteSocket events_;
  std::optional<bool> exist_;
};

}  // namespace xb::broker
