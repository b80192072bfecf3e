#include "runtime/network/routing.hpp"

#include <linux/fib_rules.h>

#include <algorithm>
#include <bit>
#include <cstring>
#include <span>

#include "runtime/network/lookup.hpp"

namespace xb::runtime::fib {
namespace {

// One table's answer. The search goes on in the next table after a miss.
struct Match {
  bool is_miss = true;
  u32 prefix_length = 0;
  Path path{};
};

constexpr Match kLeftToKernel = {.is_miss = false};

template <Family family>
XB_INLINE u32 find_route(const Network& network, u32 table, const IpAddress& address, u32 length) {
  if (table == RT_TABLE_MAIN) {
    MainRouteKey<family> key = {length};
    std::memcpy(key.address, address.data(), sizeof(key.address));
    return lpm::lookup_number(table_of<main_routes(family)>(network), &key);
  }
  OtherRouteKey<family> key = {OtherRouteKey<family>::kTableBits + length, table};
  std::memcpy(key.address, address.data(), sizeof(key.address));
  return lpm::lookup_number(table_of<other_routes(family)>(network), &key);
}

// Null if the flow asks for an output interface that no path has.
template <Family family>
XB_INLINE const Path* choose_path(const Network& network, const Route& route, u32 path_count,
                                  const Flow& flow) {
  const bool by_interface = flow.output_interface != 0;
  const u32 hash = path_count > 1 && !by_interface
                       ? flow_hash<family>(network, &flow.source, &flow.destination, flow.details)
                       : 0;
  for (u32 index = route.first_path; index - route.first_path < path_count; ++index) {
    const Path* path = find_entry<kPaths, Path>(network, index);
    if (path == nullptr || path->type != RTN_UNICAST) return path;
    if (by_interface ? path->interface == flow.output_interface : hash <= path->hash_bound) {
      return path;
    }
  }
  return nullptr;
}

template <Family family>
XB_INLINE Match search_table(const Network& network, u32 table, const Flow& flow) {
  for (u32 length = address_size(family) * 8;;) {
    const u32 number = find_route<family>(network, table, flow.destination, length);
    if (number == 0) return {};
    const Route route = Route::of(number);
    if (const Path* first = find_entry<kPaths, Path>(network, route.first_path)) {
      const u32 path_count = std::max<u32>(first->path_count, 1);
      const Path* path = choose_path<family>(network, route, path_count, flow);
      // To IPv6 an output interface is only a preference among equal routes.
      if (path == nullptr && family == kIpv6 && path_count == 1) path = first;
      // For IPv6 the kernel's helper ends its search at a throw route.
      if (path != nullptr) {
        return {family == kIpv4 && path->type == RTN_THROW, route.prefix_length, *path};
      }
      if (family == kIpv6 || route.has_alternatives) return kLeftToKernel;
    }
    if (route.prefix_length > length) return kLeftToKernel;
    if (route.prefix_length == 0) return {};
    length = route.prefix_length - 1;
  }
}

// Until its first custom rule, IPv4 keeps the local and the main table in one trie.
template <Family family>
XB_INLINE Match search_local_and_main(const Network& network, const Flow& flow) {
  const Match local = search_table<family>(network, RT_TABLE_LOCAL, flow);
  if (family == kIpv6 && !local.is_miss) return local;
  const Match main = search_table<family>(network, RT_TABLE_MAIN, flow);
  return !local.is_miss && local.prefix_length >= main.prefix_length ? local : main;
}

u32 common_prefix_length(const IpAddress& a, const IpAddress& b) {
  const auto [in_a, in_b] = std::mismatch(a.begin(), a.end(), b.begin());
  const u32 equal_bits = (in_a - a.begin()) * 8;
  return in_a == a.end() ? equal_bits : equal_bits + std::countl_zero<u8>(*in_a ^ *in_b);
}

bool has_prefix(const IpAddress& address, const IpAddress& prefix, u32 length) {
  return length == 0 || common_prefix_length(address, prefix) >= length;
}

using SourceAddresses = std::span<const Sources::Address>;

// The first address in the gateway's subnet, or else the first of all.
const IpAddress* choose_ipv4_source(const Path& path, SourceAddresses sources) {
  for (const auto& [address, prefix_length] : sources) {
    if (path.gateway_family == kIpv4 && has_prefix(path.gateway, address, prefix_length))
      return &address;
  }
  return &sources.front().address;
}

// The longest match, if it holds the destination: RFC 6724's rules on labels and privacy, which
// come first, cannot prefer another then.
const IpAddress* choose_ipv6_source(const Flow& flow, SourceAddresses sources) {
  const auto match_of = [&](const Sources::Address& source) {
    return std::min<u32>(common_prefix_length(flow.destination, source.address),
                         source.prefix_length);
  };
  for (const Sources::Address& source : sources) {
    const auto rivals = std::count_if(sources.begin(), sources.end(), [&](const auto& other) {
      return match_of(other) >= source.prefix_length;
    });
    if (match_of(source) == source.prefix_length && rivals == 1) return &source.address;
  }
  return nullptr;
}

bool selects(const Rule& rule, Family family, const Flow& flow) {
  // IPv6 takes an outgoing flow to have no source yet.
  const bool has_source = family == kIpv4 || flow.output_interface == 0;
  const bool matches =
      (rule.input_interface == 0 || rule.input_interface == flow.input_interface) &&
      (rule.output_interface == 0 || rule.output_interface == flow.output_interface) &&
      ((rule.mark ^ flow.mark) & rule.mark_mask) == 0 && (rule.source_length == 0 || has_source) &&
      has_prefix(flow.source, rule.source, rule.source_length) &&
      has_prefix(flow.destination, rule.destination, rule.destination_length);
  return matches != (rule.is_inverted != 0);
}

template <Family family>
Path follow_rules(const Network& network, const Flow& flow) {
  const Policy* policy = find_entry<kPolicies, Policy>(network, u32{family});
  if (policy == nullptr) return {};
  for (const Rule& rule : std::span(policy->rules, std::min(policy->count, Policy::kMaxRules))) {
    if (!selects(rule, family, flow)) continue;
    // The kernel's helper tells these two apart for IPv4 alone.
    if (family == kIpv4 && rule.action == FR_ACT_BLACKHOLE) return {.type = RTN_BLACKHOLE};
    if (family == kIpv4 && rule.action == FR_ACT_PROHIBIT) return {.type = RTN_PROHIBIT};
    if (rule.action != FR_ACT_TO_TBL) return {};
    const Match match = search_table<family>(network, rule.table, flow);
    if (!match.is_miss) return match.path;
  }
  return {};
}

}  // namespace

template <Family family>
Path route_flow(const Network& network, const Flow& flow) {
  if (flow.table) {
    // Table 0 is IPv4's and IPv6's other name for the main one.
    const u32 table = *flow.table == RT_TABLE_UNSPEC ? u32{RT_TABLE_MAIN} : *flow.table;
    const bool is_merged = family == kIpv4 && !flow.has_custom_rules &&
                           (table == RT_TABLE_MAIN || table == RT_TABLE_LOCAL);
    return is_merged ? search_local_and_main<family>(network, flow).path
                     : search_table<family>(network, table, flow).path;
  }
  if (flow.has_custom_rules) return follow_rules<family>(network, flow);
  const Match match = search_local_and_main<family>(network, flow);
  if (family == kIpv6 || !match.is_miss) return match.path;
  return search_table<family>(network, RT_TABLE_DEFAULT, flow).path;
}

const IpAddress* choose_source(Family family, const Flow& flow, const Path& path,
                               const Sources& sources) {
  if (path.has_source != 0) return &path.source;
  const u32 count = sources.count;
  if (count == 0 || count > Sources::kMax) return nullptr;
  const SourceAddresses addresses(sources.addresses, count);
  if (count == 1) return &addresses.front().address;
  return family == kIpv4 ? choose_ipv4_source(path, addresses)
                         : choose_ipv6_source(flow, addresses);
}

template Path route_flow<kIpv4>(const Network&, const Flow&);
template Path route_flow<kIpv6>(const Network&, const Flow&);

}  // namespace xb::runtime::fib
