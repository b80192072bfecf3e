#pragma once

#include <map>
#include <set>
#include <unordered_map>

#include "broker/routing/kernel_route.hpp"

namespace xb::broker {

// Follows the kernel's routes, and keeps the best to each prefix in the tables.
class RouteMirror {
 public:
  explicit RouteMirror(FibTables& tables) : tables_(tables) {}

  // Takes an RTM_NEWROUTE or RTM_DELROUTE, from a dump or a notification. One that repeats what a
  // dump has shown does no harm. After a failure the tables lack a route, and must not be used.
  Result<> apply(const NetlinkMessage& message);

  // The kernel changes such routes without a word when their interface or next hop changes.
  [[nodiscard]] bool may_use_interface(u32 index) const { return interfaces_.contains(index); }
  [[nodiscard]] bool may_use_nexthop(u32 id) const { return nexthop_ids_.contains(id); }
  [[nodiscard]] bool may_have_dead_hops() const { return has_dead_hops_; }
  // Those of routes that have gone stay until the tables are rebuilt.
  [[nodiscard]] const std::set<NextHop>& multipath_hops() const { return multipath_hops_; }

 private:
  struct Paths {
    u32 first = 0;
    u16 count = 0;  // 0 if every hop is dead.
  };
  using Targets = std::map<std::pair<u32, RouteTarget>, Paths>;  // By metric and target.
  struct Candidate {
    u32 metric = 0;
    Targets::const_iterator known;

    [[nodiscard]] const RouteTarget& target() const { return known->first.second; }
    // Whether only their order decides between the two.
    [[nodiscard]] bool rivals(const KernelRoute& route) const {
      return metric == route.metric && target().selector == route.target.selector;
    }
  };
  // In the kernel's order of preference.
  using Candidates = std::vector<Candidate>;
  struct PrefixHash {
    size_t operator()(const RoutePrefix& prefix) const;
  };

  Result<> add(Candidates& candidates, const KernelRoute& route, u16 message_flags);
  Result<> remove(Candidates& candidates, const KernelRoute& route);
  Result<Targets::const_iterator> intern(u32 metric, const RouteTarget& target);
  [[nodiscard]] std::optional<fib::Route> best_route(const RoutePrefix& prefix) const;
  Result<> publish(RoutePrefix prefix);

  FibTables& tables_;
  std::unordered_map<RoutePrefix, Candidates, PrefixHash> prefixes_;
  // Paths are never reused, as a worker may be reading them; a rebuild drops the unused.
  Targets targets_;
  u32 next_path_ = 1;  // Path 0 stays zero, which leaves the decision to the kernel.
  std::set<u32> interfaces_;
  std::set<u32> nexthop_ids_;
  std::set<NextHop> multipath_hops_;
  bool has_dead_hops_ = false;
};

}  // namespace xb::broker
