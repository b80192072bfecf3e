#include "broker/routing/kernel_route.hpp"

#include <linux/rtnetlink.h>

#include <algorithm>

namespace xb::broker {
namespace {

NextHop parse_hop(fib::Family family, u32 interface, u32 flags, const Attributes& attributes) {
  NextHop hop = {.interface = interface,
                 .is_dead = (flags & RTNH_F_DEAD) != 0,
                 .encapsulates = attributes.has(RTA_ENCAP)};
  if (const ByteView gateway = attributes.payload(RTA_GATEWAY); !gateway.empty()) {
    hop.gateway_family = family;
    hop.gateway = ip_address_of(gateway);
  } else if (const auto via_family = attributes.value<u16>(RTA_VIA)) {
    hop.gateway_family = family_of(*via_family).value_or(fib::kFamilies);
    hop.gateway = ip_address_of(attributes.payload(RTA_VIA).subspan(sizeof(u16)));
  }
  return hop;
}

std::vector<NextHop> parse_multipath(fib::Family family, ByteView bytes) {
  std::vector<NextHop> hops;
  while (const auto header = leading_value<rtnexthop>(bytes)) {
    if (header->rtnh_len < sizeof(rtnexthop) || header->rtnh_len > bytes.size()) break;
    const Attributes attributes(bytes.first(header->rtnh_len).subspan(sizeof(rtnexthop)));
    hops.push_back(parse_hop(family, header->rtnh_ifindex, header->rtnh_flags, attributes));
    hops.back().weight = header->rtnh_hops + 1;
    bytes = bytes.subspan(std::min<size_t>(RTNH_ALIGN(header->rtnh_len), bytes.size()));
  }
  return hops;
}

// Forwarding heeds a route's MTU only if it is locked.
u32 locked_mtu_in(const Attributes& metrics) {
  const bool is_locked = (metrics.value<u32>(RTAX_LOCK).value_or(0) & (1U << RTAX_MTU)) != 0;
  return is_locked ? metrics.value<u32>(RTAX_MTU).value_or(0) : 0;
}

// Every interface has these, so leaving them out spares a rebuild for each that comes and goes.
bool is_link_local_or_multicast(const RoutePrefix& prefix) {
  const fib::IpAddress& address = prefix.address;
  return prefix.family == fib::kIpv6 &&
         (address[0] == 0xff ||
          (prefix.length >= 10 && address[0] == 0xfe && (address[1] & 0xc0) == 0x80));
}

}  // namespace

std::optional<KernelRoute> parse_route(const NetlinkMessage& message) {
  const auto header = message.fixed<rtmsg>();
  const auto family = header ? family_of(header->rtm_family) : std::nullopt;
  if (!family || (header->rtm_flags & RTM_F_CLONED) != 0) return std::nullopt;

  const Attributes attributes = message.attributes<rtmsg>();
  KernelRoute route = {
      .prefix = {ip_address_of(attributes.payload(RTA_DST)),
                 attributes.value<u32>(RTA_TABLE).value_or(header->rtm_table), header->rtm_dst_len,
                 *family},
      .metric = attributes.value<u32>(RTA_PRIORITY).value_or(0),
      .target = {.type = header->rtm_type,
                 .selector = {header->rtm_tos, header->rtm_src_len,
                              ip_address_of(attributes.payload(RTA_SRC))},
                 .locked_mtu = locked_mtu_in(attributes.nested(RTA_METRICS)),
                 .nexthop_id = attributes.value<u32>(RTA_NH_ID).value_or(0)},
  };
  if (is_link_local_or_multicast(route.prefix)) return std::nullopt;
  if (const ByteView source = attributes.payload(RTA_PREFSRC); !source.empty()) {
    route.target.preferred_source = ip_address_of(source);
  }
  if (const auto interface = attributes.value<u32>(RTA_OIF)) {
    route.target.hops = {parse_hop(*family, *interface, header->rtm_flags, attributes)};
  } else {
    route.target.hops = parse_multipath(*family, attributes.payload(RTA_MULTIPATH));
  }
  return route;
}

}  // namespace xb::broker
