#include "broker/routing/links.hpp"

#include <linux/if_arp.h>
#include <linux/ip.h>
#include <linux/ipv6.h>
#include <sys/socket.h>

#include <algorithm>

#include "broker/network/interface.hpp"
#include "broker/routing/policy.hpp"

namespace xb::broker {
namespace {

using InterfaceEntries = std::map<u32, fib::InterfaceEntry>;

constexpr u16 kValidNeighbourStates =
    NUD_PERMANENT | NUD_NOARP | NUD_REACHABLE | NUD_PROBE | NUD_STALE | NUD_DELAY;

// An interface's sysctls of one family come as an array.
u32 setting_in(ByteView settings, size_t position) {
  const size_t offset = std::min(position * sizeof(u32), settings.size());
  return leading_value<u32>(settings.subspan(offset)).value_or(0);
}

fib::InterfaceEntry entry_of(const Interface& interface, const Attributes& attributes) {
  const Attributes families = attributes.nested(IFLA_AF_SPEC);
  const ByteView ipv4 = families.nested(AF_INET).payload(IFLA_INET_CONF);
  const ByteView ipv6 = families.nested(AF_INET6).payload(IFLA_INET6_CONF);
  const bool is_ethernet =
      interface.hardware_type == ARPHRD_ETHER || interface.hardware_type == ARPHRD_LOOPBACK;
  fib::InterfaceEntry entry = {
      .mtu = interface.mtu,
      .ipv6_mtu = setting_in(ipv6, DEVCONF_MTU6),
      .header_size = static_cast<u8>(is_ethernet ? ETH_HLEN : 0),
      .is_up = (interface.flags & IFF_UP) != 0,
      .is_in_vrf = interface.kind == "vrf" || interface.master_kind == "vrf",
      .is_vlan = interface.kind == "vlan",
  };
  std::copy_n(interface.address, entry.address.size(), entry.address.begin());
  entry.forwards[fib::kIpv4] = setting_in(ipv4, IPV4_DEVCONF_FORWARDING - 1) != 0;
  entry.forwards[fib::kIpv6] = setting_in(ipv6, DEVCONF_FORWARDING) != 0;
  return entry;
}

void note_source_address(InterfaceEntries& entries, const NetlinkMessage& message) {
  const auto header = message.fixed<ifaddrmsg>();
  const auto family = header ? family_of(header->ifa_family) : std::nullopt;
  if (!family || !entries.contains(header->ifa_index)) return;
  const u32 never_chosen = *family == fib::kIpv4 ? IFA_F_SECONDARY : IFA_F_TENTATIVE;
  const bool is_global = header->ifa_scope == RT_SCOPE_UNIVERSE;
  if ((header->ifa_flags & never_chosen) != 0 || (*family == fib::kIpv6 && !is_global)) return;

  fib::Sources& sources = entries[header->ifa_index].sources[*family];
  // The kernel may prefer another interface's address to a doubtful one.
  const bool is_doubtful = !is_global || (header->ifa_flags & IFA_F_DEPRECATED) != 0;
  if (is_doubtful || sources.count >= fib::Sources::kMax) {
    sources.count = fib::Sources::kMax + 1;
    return;
  }
  const Attributes attributes = message.attributes<ifaddrmsg>();
  const u16 own_address = attributes.has(IFA_LOCAL) ? IFA_LOCAL : IFA_ADDRESS;
  sources.addresses[sources.count++] = {ip_address_of(attributes.payload(own_address)),
                                        header->ifa_prefixlen};
}

}  // namespace

Result<> LinkMirror::reload(RouteSocket& socket) {
  InterfaceEntries entries;
  InterfaceIndexes names;
  TRY(socket.request({RTM_GETLINK, NLM_F_DUMP, ifinfomsg{}}, [&](const NetlinkMessage& message) {
    if (const auto interface = parse_interface(message)) {
      entries[interface->index] = entry_of(*interface, message.attributes<ifinfomsg>());
      names[interface->name] = interface->index;
    }
  }));
  TRY(socket.request({RTM_GETADDR, NLM_F_DUMP, ifaddrmsg{}}, [&](const NetlinkMessage& message) {
    note_source_address(entries, message);
  }));
  for (const u8 address_family : {AF_INET, AF_INET6}) {
    const fib::Family family = *family_of(address_family);
    if (const auto policy = TRY(read_custom_policy(socket, address_family, names))) {
      TRY(tables_.put(fib::kPolicies, u32{family}, *policy));
      for (auto& [index, entry] : entries) entry.has_custom_rules[family] = 1;
    }
  }

  for (const u32 index : std::exchange(indexes_, {})) {
    if (!entries.contains(index)) tables_.erase(fib::kInterfaces, index);
  }
  for (const auto& [index, entry] : entries) {
    TRY(tables_.put(fib::kInterfaces, index, entry));
    indexes_.insert(index);
  }
  return {};
}

void mirror_neighbour(FibTables& tables, const NetlinkMessage& message) {
  const auto header = message.fixed<ndmsg>();
  const auto family = header ? family_of(header->ndm_family) : std::nullopt;
  if (!family || (header->ndm_flags & NTF_PROXY) != 0) return;
  const Attributes attributes = message.attributes<ndmsg>();
  const fib::NeighbourKey key = {static_cast<u32>(header->ndm_ifindex), *family,
                                 ip_address_of(attributes.payload(NDA_DST))};
  const bool is_valid =
      message.type() == RTM_NEWNEIGH && (header->ndm_state & kValidNeighbourStates) != 0;
  const auto address = attributes.value<fib::MacAddress>(NDA_LLADDR).value_or(fib::MacAddress{});
  // One that finds no room is no neighbour, and its frames go through the kernel.
  if (!is_valid || !tables.put(fib::kNeighbours, key, address)) tables.erase(fib::kNeighbours, key);
}

}  // namespace xb::broker
