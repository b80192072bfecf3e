#include "broker/routing/routes.hpp"

#include <linux/rtnetlink.h>

#include <algorithm>

namespace xb::broker {
namespace {

bool has_hop(const RouteTarget& target, const NextHop& hop) {
  return std::any_of(target.hops.begin(), target.hops.end(),
                     [&](const NextHop& own) { return own.leads_the_same_way(hop); });
}

// IPv6 keeps each hop of a multipath route as a route of its own, which comes and goes alone.
bool is_made_of_routes(const KernelRoute& route) {
  return route.prefix.family == fib::kIpv6 && route.target.nexthop_id == 0;
}

// Whether `route` is a report on `known`, whose hops may have died or revived since.
bool reports_on(const KernelRoute& route, const RouteTarget& known) {
  const RouteTarget& reported = route.target;
  if (reported.type != known.type || reported.nexthop_id != known.nexthop_id) return false;
  if (reported.nexthop_id != 0 || (reported.hops.empty() && known.hops.empty())) return true;
  const auto is_known = [&](const NextHop& hop) { return has_hop(known, hop); };
  if (is_made_of_routes(route)) {
    return std::any_of(reported.hops.begin(), reported.hops.end(), is_known);
  }
  return reported.hops.size() == known.hops.size() &&
         reported.preferred_source == known.preferred_source &&
         reported.locked_mtu == known.locked_mtu &&
         std::all_of(reported.hops.begin(), reported.hops.end(), is_known);
}

std::vector<fib::Path> paths_of(const RouteTarget& target) {
  if (target.type != RTN_UNICAST) return {{.type = target.type}};
  // Without net.ipv4.nexthop_compat_mode, a route names only its next hop's id.
  if (target.hops.empty()) return {{.type = RTN_UNSPEC}};
  u64 total_weight = 0;
  for (const NextHop& hop : target.hops) total_weight += hop.is_dead ? 0 : hop.weight;

  std::vector<fib::Path> paths;
  u64 weight_so_far = 0;
  for (const NextHop& hop : target.hops) {
    if (hop.is_dead) continue;
    weight_so_far += hop.weight;
    paths.push_back({
        .interface = hop.interface,
        .locked_mtu = target.locked_mtu,
        .hash_bound = static_cast<u32>(UINT32_MAX * weight_so_far / total_weight),
        .type = RTN_UNICAST,
        .encapsulates = hop.encapsulates,
        .gateway_family = hop.gateway_family,
        .has_source = target.preferred_source.has_value(),
        .gateway = hop.gateway,
        .source = target.preferred_source.value_or(fib::IpAddress{}),
    });
  }
  return paths;
}

// Nothing erases the prefix.
template <fib::Family family>
Result<> write_route(FibTables& tables, const RoutePrefix& prefix,
                     const std::optional<fib::Route>& route) {
  const auto write = [&](fib::Table table, auto key) -> Result<> {
    std::copy_n(prefix.address.begin(), sizeof(key.address), key.address);
    if (route) return tables.put(table, key, route->number());
    tables.erase(table, key);
    return {};
  };
  using OtherKey = fib::OtherRouteKey<family>;
  return prefix.table == RT_TABLE_MAIN
             ? write(fib::main_routes(family), fib::MainRouteKey<family>{prefix.length})
             : write(fib::other_routes(family),
                     OtherKey{OtherKey::kTableBits + prefix.length, prefix.table});
}

}  // namespace

size_t RouteMirror::PrefixHash::operator()(const RoutePrefix& prefix) const {
  static_assert(std::has_unique_object_representations_v<RoutePrefix>);
  return std::hash<std::string_view>()({reinterpret_cast<const char*>(&prefix), sizeof(prefix)});
}

Result<> RouteMirror::apply(const NetlinkMessage& message) {
  const auto route = parse_route(message);
  if (!route) return {};
  Candidates& candidates = prefixes_[route->prefix];
  TRY(message.type() == RTM_NEWROUTE ? add(candidates, *route, message.header.nlmsg_flags)
                                     : remove(candidates, *route));
  if (candidates.empty()) prefixes_.erase(route->prefix);
  return publish(route->prefix);
}

Result<> RouteMirror::add(Candidates& candidates, const KernelRoute& route, u16 message_flags) {
  const auto target = TRY(intern(route.metric, route.target));
  const Candidate added = {route.metric, target};
  const auto find = [&](const auto& wanted) {
    return std::find_if(candidates.begin(), candidates.end(), wanted);
  };
  auto replaced = find(
      [&](const Candidate& old) { return old.rivals(route) && reports_on(route, old.target()); });
  if (replaced == candidates.end() && (message_flags & NLM_F_REPLACE) != 0) {
    replaced = find([&](const Candidate& old) { return old.rivals(route); });
  }
  if (replaced != candidates.end()) {
    *replaced = added;
    return {};
  }
  // A dump lists the best first.
  const bool follows_rivals = (message_flags & (NLM_F_APPEND | NLM_F_MULTI)) != 0;
  candidates.insert(find([&](const Candidate& old) {
                      return follows_rivals ? old.metric > route.metric
                                            : old.metric >= route.metric;
                    }),
                    added);
  return {};
}

Result<> RouteMirror::remove(Candidates& candidates, const KernelRoute& route) {
  const auto removed = std::find_if(
      candidates.begin(), candidates.end(),
      [&](const Candidate& old) { return old.rivals(route) && reports_on(route, old.target()); });
  if (removed == candidates.end()) return {};
  RouteTarget rest = removed->target();
  std::erase_if(rest.hops, [&](const NextHop& hop) { return has_hop(route.target, hop); });
  if (is_made_of_routes(route) && !rest.hops.empty()) {
    removed->known = TRY(intern(removed->metric, rest));
  } else {
    candidates.erase(removed);
  }
  return {};
}

Result<RouteMirror::Targets::const_iterator> RouteMirror::intern(u32 metric,
                                                                 const RouteTarget& target) {
  const std::pair key(metric, target);
  if (const auto known = targets_.find(key); known != targets_.end()) return known;
  Paths paths = {next_path_};
  std::vector<fib::Path> written = paths_of(target);
  for (fib::Path& path : written) {
    path.metric = metric;
    path.path_count = written.size();
    TRY(tables_.put(fib::kPaths, next_path_++, path));
    ++paths.count;
  }
  for (const NextHop& hop : target.hops) {
    interfaces_.insert(hop.interface);
    if (target.hops.size() > 1) multipath_hops_.insert(hop);
    has_dead_hops_ = has_dead_hops_ || hop.is_dead;
  }
  nexthop_ids_.insert(target.nexthop_id);
  return targets_.emplace(key, paths).first;
}

std::optional<fib::Route> RouteMirror::best_route(const RoutePrefix& prefix) const {
  const auto known = prefixes_.find(prefix);
  if (known == prefixes_.end()) return std::nullopt;
  std::optional<fib::Route> best;
  u32 best_metric = 0;
  for (const Candidate& candidate : known->second) {
    const Paths& paths = candidate.known->second;
    if (paths.count == 0) continue;
    // IPv6 chooses among equal routes by their routers' preference and reachability.
    const bool ties = prefix.family == fib::kIpv6 && best && best_metric == candidate.metric;
    if (ties || candidate.target().selector != RouteSelector{}) return fib::Route{0, prefix.length};
    if (best) {
      best->has_alternatives = true;
    } else {
      best = {paths.first, prefix.length};
      best_metric = candidate.metric;
    }
  }
  return best;
}

Result<> RouteMirror::publish(RoutePrefix prefix) {
  if (prefix.family == fib::kIpv6) {
    return write_route<fib::kIpv6>(tables_, prefix, best_route(prefix));
  }
  if (prefix.table != RT_TABLE_MAIN) {
    TRY(write_route<fib::kIpv4>(tables_, prefix, best_route(prefix)));
    if (prefix.table != RT_TABLE_LOCAL) return {};
  }
  prefix.table = RT_TABLE_LOCAL;
  const bool is_local = prefixes_.contains(prefix);
  prefix.table = RT_TABLE_MAIN;
  std::optional<fib::Route> route = best_route(prefix);
  if (is_local) {
    if (!route) route = {fib::kNoPath, prefix.length};
    route->is_also_local = true;
  }
  return write_route<fib::kIpv4>(tables_, prefix, route);
}

}  // namespace xb::broker
