#include "cli/capture/summary.hpp"

#include <arpa/inet.h>
#include <fmt/format.h>
#include <net/ethernet.h>
#include <netinet/ip.h>
#include <netinet/ip6.h>
#include <netinet/udp.h>

#include <cstring>
#include <optional>

namespace xb::cli {
namespace {

struct VlanTag {
  u16 control;
  u16 next_type;
};

// Takes a header off the front of `rest`.
template <typename Header>
std::optional<Header> take_header(ByteView& rest) {
  if (rest.size() < sizeof(Header)) return std::nullopt;
  Header header;
  std::memcpy(&header, rest.data(), sizeof(header));
  rest = rest.subspan(sizeof(header));
  return header;
}

std::string address_text(int family, const void* address) {
  char text[INET6_ADDRSTRLEN] = "";
  ::inet_ntop(family, address, text, sizeof(text));
  return family == AF_INET6 ? fmt::format("[{}]", text) : text;
}

std::string protocol_name(u8 protocol) {
  switch (protocol) {
    case IPPROTO_TCP:
      return "TCP";
    case IPPROTO_UDP:
      return "UDP";
    case IPPROTO_ICMP:
    case IPPROTO_ICMPV6:
      return "ICMP";
    default:
      return fmt::format("protocol {}", protocol);
  }
}

std::string summarise_ip(u8 protocol, std::string from, std::string to, ByteView payload) {
  // TCP starts with the same two ports.
  const auto ports = take_header<udphdr>(payload);
  if (ports && (protocol == IPPROTO_TCP || protocol == IPPROTO_UDP)) {
    from += fmt::format(":{}", ntohs(ports->source));
    to += fmt::format(":{}", ntohs(ports->dest));
  }
  return fmt::format("{} {} > {}", protocol_name(protocol), from, to);
}

std::string summarise_payload(const ether_header& ethernet, u16 type, ByteView rest) {
  if (const auto ip = type == ETHERTYPE_IP ? take_header<iphdr>(rest) : std::nullopt) {
    const size_t options = ip->ihl * sizeof(u32) - sizeof(iphdr);
    const bool has_ports = (ntohs(ip->frag_off) & IP_OFFMASK) == 0 && options <= rest.size();
    return summarise_ip(ip->protocol, address_text(AF_INET, &ip->saddr),
                        address_text(AF_INET, &ip->daddr),
                        has_ports ? rest.subspan(options) : ByteView());
  }
  if (const auto ip = type == ETHERTYPE_IPV6 ? take_header<ip6_hdr>(rest) : std::nullopt) {
    return summarise_ip(ip->ip6_nxt, address_text(AF_INET6, &ip->ip6_src),
                        address_text(AF_INET6, &ip->ip6_dst), rest);
  }
  return fmt::format("{} {:02x} > {:02x}",
                     type == ETHERTYPE_ARP ? "ARP" : fmt::format("type {:#06x}", type),
                     fmt::join(ethernet.ether_shost, ":"), fmt::join(ethernet.ether_dhost, ":"));
}

}  // namespace

std::string summarise_frame(ByteView frame) {
  const auto ethernet = take_header<ether_header>(frame);
  if (!ethernet) return "no Ethernet header";
  std::string vlans;
  u16 type = ntohs(ethernet->ether_type);
  while (type == ETH_P_8021Q || type == ETH_P_8021AD) {
    const auto tag = take_header<VlanTag>(frame);
    if (!tag) break;
    vlans += fmt::format("vlan {} ", ntohs(tag->control) & 0xfff);
    type = ntohs(tag->next_type);
  }
  return vlans + summarise_payload(*ethernet, type, frame);
}

}  // namespace xb::cli
