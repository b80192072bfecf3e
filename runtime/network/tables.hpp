#pragma once

#include <array>

#include "runtime/xdp_frame.hpp"

// What the tables of a runtime::Network hold. The broker writes them and helpers read them.
namespace xb::runtime::fib {

// Indexes whatever there is one of for each IP version.
enum Family : u8 { kIpv4, kIpv6, kFamilies };

// In network order. An IPv4 address takes the first four bytes, and the rest are zero.
using IpAddress = std::array<u8, 16>;
using MacAddress = std::array<u8, 6>;

constexpr u32 address_size(Family family) { return family == kIpv4 ? 4 : 16; }

// The addresses among which the kernel would choose a source, in its order.
struct Sources {
  static constexpr u32 kMax = 4;
  struct Address {
    IpAddress address;
    u8 prefix_length;
  };
  u8 count;  // Above kMax, only the kernel can choose.
  Address addresses[kMax];
};

struct InterfaceEntry {
  u32 mtu;
  u32 ipv6_mtu;
  MacAddress address;
  u8 header_size;
  u8 is_up;
  u8 is_in_vrf;
  u8 is_vlan;
  u8 forwards[kFamilies];
  u8 has_custom_rules[kFamilies];  // The namespace's; it is here to save a lookup.
  Sources sources[kFamilies];
};

// Only neighbours whose address is valid have an entry; it is a MacAddress.
struct NeighbourKey {
  u32 interface;
  u32 family;
  IpAddress address;
};

// One next hop of a route. An entry is written once, before any route names it.
struct Path {
  u32 interface;
  u32 locked_mtu;  // 0 leaves it to the interface.
  u32 hash_bound;  // It takes the flows up to this hash that its route's earlier paths do not.
  u8 type;         // RTN_*; RTN_UNSPEC where only the kernel can decide.
  u8 encapsulates;
  u8 gateway_family;  // kFamilies if it has no gateway.
  u8 has_source;
  IpAddress gateway;
  IpAddress source;
};

// The best route to one prefix.
struct Route {
  u32 first_path;
  u32 metric;
  u16 path_count;
  u8 prefix_length;
  u8 has_alternatives;  // The kernel has worse routes to the same prefix.
};

// The main tables, which hold the most by far, have tries of their own.
template <Family family>
struct MainRouteKey {
  u32 length;
  u8 address[address_size(family)];
};

template <Family family>
struct OtherRouteKey {
  static constexpr u32 kTableBits = 32;
  u32 length;  // With those of `table`.
  u32 table;
  u8 address[address_size(family)];
};

// A policy rule.
struct Rule {
  u32 table;
  u32 mark;
  u32 mark_mask;
  u32 input_interface;  // 0 matches any.
  u32 output_interface;
  u8 action;  // FR_ACT_*; FR_ACT_UNSPEC where only the kernel can decide.
  u8 is_inverted;
  u8 source_length;
  u8 destination_length;
  IpAddress source;
  IpAddress destination;

  bool operator==(const Rule&) const = default;
};

// One family's rules, in order.
struct Policy {
  static constexpr u32 kMaxRules = 64;
  u32 count;
  Rule rules[kMaxRules];
};

enum Table : u32 {
  kInterfaces,
  kNeighbours,
  kPaths,
  kPolicies,
  kMainRoutes,  // One for each family.
  kOtherRoutes = kMainRoutes + u32{kFamilies},
  kTableCount = kOtherRoutes + u32{kFamilies},
};
static_assert(kTableCount <= Network::kMaxTables);

constexpr Table main_routes(Family family) { return Table{kMainRoutes + u32{family}}; }
constexpr Table other_routes(Family family) { return Table{kOtherRoutes + u32{family}}; }

template <typename Key, typename Value>
constexpr MapShape table_shape(u32 type, u32 max_entries) {
  return {type, sizeof(Key), sizeof(Value), max_entries, BPF_F_NO_PREALLOC, 1};
}

// Only the entries in use take memory.
constexpr MapShape kShapes[kTableCount] = {
    table_shape<u32, InterfaceEntry>(BPF_MAP_TYPE_HASH, 1 << 16),
    table_shape<NeighbourKey, MacAddress>(BPF_MAP_TYPE_HASH, 1 << 18),
    table_shape<u32, Path>(BPF_MAP_TYPE_ARRAY, 1 << 20),
    table_shape<u32, Policy>(BPF_MAP_TYPE_HASH, kFamilies),
    table_shape<MainRouteKey<kIpv4>, Route>(BPF_MAP_TYPE_LPM_TRIE, 1 << 22),
    table_shape<MainRouteKey<kIpv6>, Route>(BPF_MAP_TYPE_LPM_TRIE, 1 << 21),
    table_shape<OtherRouteKey<kIpv4>, Route>(BPF_MAP_TYPE_LPM_TRIE, 1 << 22),
    table_shape<OtherRouteKey<kIpv6>, Route>(BPF_MAP_TYPE_LPM_TRIE, 1 << 21),
};

}  // namespace xb::runtime::fib
