#pragma once

#include <compare>

#include "broker/network/netlink_message.hpp"
#include "broker/routing/tables.hpp"

namespace xb::broker {

struct RoutePrefix {
  fib::IpAddress address{};
  u32 table = 0;
  u16 length = 0;
  u16 family = fib::kIpv4;

  bool operator==(const RoutePrefix&) const = default;
};

struct NextHop {
  u32 interface = 0;
  u8 gateway_family = fib::kFamilies;
  fib::IpAddress gateway{};
  u32 weight = 1;
  bool is_dead = false;
  bool encapsulates = false;

  [[nodiscard]] bool leads_the_same_way(const NextHop& other) const {
    return interface == other.interface && gateway == other.gateway;
  }
  auto operator<=>(const NextHop&) const = default;  // NOLINT(modernize-use-nullptr)
};

// What a route demands of a flow beyond its destination.
struct RouteSelector {
  u8 tos = 0;
  u8 source_length = 0;
  fib::IpAddress source{};

  auto operator<=>(const RouteSelector&) const = default;  // NOLINT(modernize-use-nullptr)
};

// Where a route leads. Most routes of a large table have one of a few.
struct RouteTarget {
  u8 type = 0;  // RTN_*
  RouteSelector selector;
  u32 locked_mtu = 0;
  u32 nexthop_id = 0;
  std::optional<fib::IpAddress> preferred_source;
  std::vector<NextHop> hops;

  auto operator<=>(const RouteTarget&) const = default;  // NOLINT(modernize-use-nullptr)
};

struct KernelRoute {
  RoutePrefix prefix;
  u32 metric = 0;
  RouteTarget target;
};

// Nothing for a route that no fib_lookup can find.
std::optional<KernelRoute> parse_route(const NetlinkMessage& message);

}  // namespace xb::broker
