#pragma once

#include <array>

#include "runtime/maps/lpm_layout.hpp"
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
  u32 metric;      // Its route's.
  u32 path_count;  // Its route's.
  u8 type;         // RTN_*; RTN_UNSPEC where only the kernel can decide.
  u8 encapsulates;
  u8 gateway_family;  // kFamilies if it has no gateway.
  u8 has_source;
  IpAddress gateway;
  IpAddress source;
};

constexpr u32 kPathBits = 21;
// Path 0 leaves the decision to the kernel, and this one stands for no route.
constexpr u32 kNoPath = (1U << kPathBits) - 1;

// The best route to one prefix. The tries hold it as a number, which a direct table has room for.
struct Route {
  u32 first_path = kNoPath;
  u32 prefix_length = 0;
  bool has_alternatives = false;  // The kernel has worse routes to the same prefix.
  // In IPv4's main table: the local table has this prefix. So a match without it beats that table.
  bool is_also_local = false;

  [[nodiscard]] XB_INLINE u32 number() const {
    return first_path | u32{is_also_local} << kPathBits | u32{has_alternatives} << (kPathBits + 1) |
           (prefix_length + 1) << (kPathBits + 2);
  }
  XB_INLINE static Route of(u32 number) {
    return {number & kNoPath, (number >> (kPathBits + 2)) - 1, (number >> (kPathBits + 1) & 1) != 0,
            (number >> kPathBits & 1) != 0};
  }
};

// All that a lookup reports of the path with the same index, if that has an IPv4 gateway and no
// encapsulation. Only the first two words ever change, and each is whole by itself.
struct Shortcut {
  struct Neighbour {
    MacAddress address;
    u16 is_known;
  };
  struct Link {
    MacAddress address;
    u16 mtu;  // 0 if the shortcut cannot be taken.
  };
  Neighbour neighbour;
  Link link;
  u32 interface;
  u32 gateway;
  u32 metric;
  u32 hash_bound;
};

// Whether IPv4 frames from an interface may take shortcuts.
enum Ingress : u32 { kNoShortcuts, kShortcutsPastRules, kShortcutsAlways };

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
  // These two follow from the interfaces, neighbours and paths.
  kShortcuts = kOtherRoutes + u32{kFamilies},
  kIngresses,
  kTableCount,
};
static_assert(kTableCount <= Network::kMaxTables);

constexpr Table main_routes(Family family) { return Table{kMainRoutes + u32{family}}; }
constexpr Table other_routes(Family family) { return Table{kOtherRoutes + u32{family}}; }

template <typename Key, typename Value>
constexpr MapShape table_shape(u32 type, u32 max_entries) {
  const u64 extra = type == BPF_MAP_TYPE_LPM_TRIE ? lpm::kHoldsNumbers : 0;
  return {type, sizeof(Key), sizeof(Value), max_entries, BPF_F_NO_PREALLOC, 1, extra};
}

// Only the entries in use take memory.
constexpr MapShape kShapes[kTableCount] = {
    table_shape<u32, InterfaceEntry>(BPF_MAP_TYPE_HASH, 1 << 16),
    table_shape<NeighbourKey, MacAddress>(BPF_MAP_TYPE_HASH, 1 << 18),
    table_shape<u32, Path>(BPF_MAP_TYPE_ARRAY, kNoPath),
    table_shape<u32, Policy>(BPF_MAP_TYPE_HASH, kFamilies),
    table_shape<MainRouteKey<kIpv4>, u32>(BPF_MAP_TYPE_LPM_TRIE, 2 << 22),  // With the local ones.
    table_shape<MainRouteKey<kIpv6>, u32>(BPF_MAP_TYPE_LPM_TRIE, 1 << 21),
    table_shape<OtherRouteKey<kIpv4>, u32>(BPF_MAP_TYPE_LPM_TRIE, 1 << 22),
    table_shape<OtherRouteKey<kIpv6>, u32>(BPF_MAP_TYPE_LPM_TRIE, 1 << 21),
    table_shape<u32, Shortcut>(BPF_MAP_TYPE_ARRAY, kNoPath),
    table_shape<u32, Ingress>(BPF_MAP_TYPE_ARRAY, 1 << 16),
};

}  // namespace xb::runtime::fib
