#pragma once

#include "runtime/network/multipath.hpp"

// Answers the commonest bpf_fib_lookup from one read of the main IPv4 table and one of a Shortcut.
namespace xb::runtime::fib {

constexpr u8 kInetFamily = 2;  // AF_INET.

XB_INLINE MainRouteKey<kIpv4> route_key_of(const bpf_fib_lookup& params) {
  MainRouteKey<kIpv4> key = {address_size(kIpv4) * 8};
  std::memcpy(key.address, &params.ipv4_dst, sizeof(key.address));
  return key;
}

XB_INLINE void prefetch_route(const Network& network, const bpf_fib_lookup& params) {
  if (params.family != kInetFamily) return;
  const MainRouteKey<kIpv4> key = route_key_of(params);
  lpm::prefetch(table_of<main_routes(kIpv4)>(network), &key, 0);
}

// Null if the route has none, or is not known for sure.
XB_INLINE const Shortcut* find_shortcut(const Network& network, const bpf_fib_lookup& params) {
  constexpr u32 kMostPaths = 256;
  const MainRouteKey<kIpv4> key = route_key_of(params);
  bool is_disturbed = false;  // That gives path 0, which has no shortcut.
  const Route route =
      Route::of(lpm::glance_at_number(table_of<main_routes(kIpv4)>(network), &key, is_disturbed));
  if (route.is_also_local) return nullptr;

  const auto* first = find_entry<kShortcuts, Shortcut>(network, route.first_path);
  if (first == nullptr || load(first->hash_bound) == UINT32_MAX) [[likely]] {
    return first;
  }
  if (first->interface == 0) return nullptr;
  const u32 hash =
      flow_hash<kIpv4>(network, &params.ipv4_src, &params.ipv4_dst, FlowDetails::of(params));
  for (u32 index = route.first_path; index < route.first_path + kMostPaths; ++index) {
    const auto* shortcut = find_entry<kShortcuts, Shortcut>(network, index);
    if (shortcut == nullptr || load(shortcut->interface) == 0) break;
    if (hash <= load(shortcut->hash_bound)) return shortcut;
  }
  return nullptr;
}

// True for a success. Else `params` are as they were.
XB_INLINE bool take_shortcut(const Network& network, bpf_fib_lookup& params, u32 flags) {
  if (params.family != kInetFamily || (flags & ~u32{BPF_FIB_LOOKUP_DIRECT}) != 0) return false;
  const auto* ingress = find_entry<kIngresses, u32>(network, params.ifindex);
  if (ingress == nullptr ||
      load(*ingress) < (flags != 0 ? kShortcutsPastRules : kShortcutsAlways)) {
    return false;
  }
  const Shortcut* shortcut = find_shortcut(network, params);
  if (shortcut == nullptr) return false;
  const u64 neighbour = load(*reinterpret_cast<const u64*>(&shortcut->neighbour));
  const u64 link = load(*reinterpret_cast<const u64*>(&shortcut->link));
  const u16 mtu = link >> offsetof(Shortcut::Link, mtu) * 8;
  const u16 is_known = neighbour >> offsetof(Shortcut::Neighbour, is_known) * 8;
  if (is_known == 0 || mtu == 0 || params.tot_len > mtu) return false;

  params.mtu_result = mtu;
  params.ifindex = load(shortcut->interface);
  params.rt_metric = shortcut->metric;
  params.ipv4_dst = shortcut->gateway;
  params.h_vlan_proto = 0;
  params.h_vlan_TCI = 0;
  std::memcpy(params.smac, &link, sizeof(params.smac));
  std::memcpy(params.dmac, &neighbour, sizeof(params.dmac));
  return true;
}

}  // namespace xb::runtime::fib
