#pragma once

#include <set>

#include "broker/network/namespace.hpp"
#include "broker/routing/kernel_route.hpp"

namespace xb::broker {

// Makes lookups choose the stack's hop of a multipath route. A flow for which they chose another
// would wait for ever for the stack to resolve that hop's neighbour.
class Multipath {
 public:
  explicit Multipath(std::shared_ptr<NetworkNamespace> network);

  // Copies the namespace's settings for the hash, which change without a notification. If it has no
  // seed, the kernel uses a secret one, so we give it one.
  Result<> copy_hash_settings(FibTables& tables);
  // For where the choice may differ all the same.
  Result<> resolve_unknown(const std::set<NextHop>& hops, const FibTables& tables) const;

 private:
  Result<u32> share_seed();

  std::shared_ptr<NetworkNamespace> network_;
  u32 own_seed_;
  bool shares_seed_ = false;
};

}  // namespace xb::broker
