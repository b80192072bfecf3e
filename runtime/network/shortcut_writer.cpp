#include "runtime/network/shortcut_writer.hpp"

#include <linux/rtnetlink.h>

#include <algorithm>
#include <utility>

#include "runtime/maps/elements.hpp"
#include "runtime/network/lookup.hpp"

namespace xb::runtime::fib {
namespace {

bool can_have_shortcut(const Path& path) {
  return path.type == RTN_UNICAST && path.gateway_family == kIpv4 && path.encapsulates == 0 &&
         path.locked_mtu <= UINT16_MAX;
}

void write_shortcut(const Network& network, u32 index) {
  const Path path = *find_entry<kPaths, Path>(network, index);
  Shortcut shortcut = {.interface = path.interface,
                       .gateway = read_unaligned<u32>(path.gateway.data()),
                       .metric = path.metric,
                       .hash_bound = path.hash_bound};
  const InterfaceEntry* egress = find_interface(network, path.interface);
  if (can_have_shortcut(path) && egress != nullptr && egress->is_up != 0) {
    const u32 mtu = path.locked_mtu != 0 ? path.locked_mtu : std::min<u32>(egress->mtu, UINT16_MAX);
    shortcut.link = {egress->address, static_cast<u16>(mtu)};
  }
  const NeighbourKey gateway = {path.interface, kIpv4, path.gateway};
  if (const auto* address = find_entry<kNeighbours, MacAddress>(network, gateway)) {
    shortcut.neighbour = {*address, 1};
  }
  write_element(network.tables[kShortcuts], {&index, &shortcut});
}

Ingress ingress_of(const InterfaceEntry* entry) {
  if (entry == nullptr || entry->forwards[kIpv4] == 0 || entry->is_in_vrf != 0) return kNoShortcuts;
  return entry->has_custom_rules[kIpv4] != 0 ? kShortcutsPastRules : kShortcutsAlways;
}

}  // namespace

void ShortcutWriter::on_change(const Network& network, Table table, const void* key) {
  if (table == kPaths) on_path(network, read_unaligned<u32>(key));
  if (table == kInterfaces) on_interface(network, read_unaligned<u32>(key));
  if (table != kNeighbours) return;
  const auto neighbour = read_unaligned<NeighbourKey>(key);
  const u32 gateway = read_unaligned<u32>(neighbour.address.data());
  if (neighbour.family == kIpv4) rewrite(network, neighbour.interface, gateway, gateway);
}

void ShortcutWriter::on_path(const Network& network, u32 index) {
  const Path* path = find_entry<kPaths, Path>(network, index);
  if (path == nullptr) return;
  if (can_have_shortcut(*path)) {
    paths_.emplace(path->interface, read_unaligned<u32>(path->gateway.data()), index);
  }
  write_shortcut(network, index);
}

void ShortcutWriter::on_interface(const Network& network, u32 index) {
  const InterfaceEntry* entry = find_interface(network, index);
  const Ingress ingress = ingress_of(entry);
  // An index past the table's end is refused, and has no shortcuts.
  write_element(network.tables[kIngresses], {&index, &ingress});

  // Every interface is written again whenever one changes.
  if (entry != nullptr && entry->is_up != 0) {
    const std::pair link(entry->address, entry->mtu);
    const auto [known, is_new] = links_.try_emplace(index, link);
    if (!is_new && std::exchange(known->second, link) == link) return;
  } else if (links_.erase(index) == 0) {
    return;
  }
  rewrite(network, index, 0, UINT32_MAX);
}

void ShortcutWriter::rewrite(const Network& network, u32 interface, u32 first_gateway,
                             u32 last_gateway) const {
  const auto end = paths_.upper_bound({interface, last_gateway, UINT32_MAX});
  for (auto path = paths_.lower_bound({interface, first_gateway, 0}); path != end; ++path) {
    write_shortcut(network, std::get<2>(*path));
  }
}

}  // namespace xb::runtime::fib
