#include <linux/rtnetlink.h>
#include <sys/socket.h>

#include <algorithm>
#include <cstring>

#include "runtime/network/helpers.hpp"
#include "runtime/network/lookup.hpp"
#include "runtime/network/routing.hpp"

namespace xb::runtime::fib {
namespace {

// Flags that only XDP has.
constexpr u32 kFibVlan = 1U << 6;
constexpr u32 kFibVlanInput = 1U << 7;

constexpr u32 kSkbLookupFlags = BPF_FIB_LOOKUP_DIRECT | BPF_FIB_LOOKUP_OUTPUT |
                                abi::kFibSkipNeighbour | abi::kFibTableId | abi::kFibSource |
                                abi::kFibMark;
constexpr u32 kXdpLookupFlags = kSkbLookupFlags | kFibVlan | kFibVlanInput;

constexpr u32 kLoopbackIndex = 1;
constexpr u32 kMinIpv6Mtu = 1280;
constexpr u32 kVlanTagSize = 4;

// Newer kernels keep these two inputs in the place of outputs.
void* table_id_of(bpf_fib_lookup& params) { return &params.h_vlan_proto; }
void* mark_of(bpf_fib_lookup& params) { return params.smac; }

// Multicast, link-local and loopback addresses are never forwarded.
bool is_confined_to_link(const void* ipv6) {
  constexpr IpAddress kLoopback = {0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1};
  const auto address = read_unaligned<IpAddress>(ipv6);
  return address[0] == 0xff || (address[0] == 0xfe && (address[1] & 0xc0) == 0x80) ||
         address == kLoopback;
}

template <Family family>
Flow flow_of(bpf_fib_lookup& params, u32 flags) {
  const bool is_output = (flags & BPF_FIB_LOOKUP_OUTPUT) != 0;
  Flow flow = {.input_interface = is_output ? kLoopbackIndex : params.ifindex,
               .output_interface = is_output ? params.ifindex : 0,
               .details = FlowDetails::of(params)};
  std::memcpy(flow.source.data(), params.ipv6_src, address_size(family));
  std::memcpy(flow.destination.data(), params.ipv6_dst, address_size(family));
  if ((flags & BPF_FIB_LOOKUP_DIRECT) == 0) {
    if ((flags & abi::kFibMark) != 0) flow.mark = read_unaligned<u32>(mark_of(params));
  } else if ((flags & abi::kFibTableId) != 0) {
    flow.table = read_unaligned<u32>(table_id_of(params));
    std::memset(table_id_of(params), 0, sizeof(u32));
  } else {
    flow.table = RT_TABLE_MAIN;
  }
  return flow;
}

int verdict_for(u8 route_type) {
  switch (route_type) {
    case RTN_UNICAST:
      return BPF_FIB_LKUP_RET_SUCCESS;
    case RTN_BLACKHOLE:
      return BPF_FIB_LKUP_RET_BLACKHOLE;
    case RTN_UNREACHABLE:
      return BPF_FIB_LKUP_RET_UNREACHABLE;
    case RTN_PROHIBIT:
      return BPF_FIB_LKUP_RET_PROHIBIT;
    default:
      return BPF_FIB_LKUP_RET_NOT_FWDED;
  }
}

u32 mtu_of(Family family, const Path& path, const InterfaceEntry& egress) {
  if (path.locked_mtu != 0) return path.locked_mtu;
  if (family == kIpv4) return std::min<u32>(egress.mtu, UINT16_MAX);
  return std::max(egress.ipv6_mtu, kMinIpv6Mtu);
}

// Fills in the outputs in the kernel's order, since a failure leaves those so far.
template <Family family>
int report_path(const Network& network, const Flow& flow, const Path& path, bpf_fib_lookup& params,
                u32 flags, bool checks_mtu) {
  const InterfaceEntry* egress = find_interface(network, path.interface);
  // An interface that has gone down or away takes its routes along, but they may still be here.
  if (egress == nullptr || egress->is_up == 0) return BPF_FIB_LKUP_RET_NOT_FWDED;
  const u32 mtu = mtu_of(family, path, *egress);
  if (checks_mtu && params.tot_len > mtu) {
    params.mtu_result = mtu;
    return BPF_FIB_LKUP_RET_FRAG_NEEDED;
  }
  if (path.encapsulates != 0) return BPF_FIB_LKUP_RET_UNSUPP_LWT;
  if ((flags & kFibVlan) != 0 && egress->is_vlan != 0) return BPF_FIB_LKUP_RET_NOT_FWDED;
  if ((flags & abi::kFibSource) != 0) {
    const IpAddress* source = choose_source(family, flow, path, egress->sources[family]);
    if (source == nullptr) return BPF_FIB_LKUP_RET_NOT_FWDED;
    std::memcpy(params.ipv6_src, source->data(), address_size(family));
  }

  params.rt_metric = path.metric;
  params.ifindex = path.interface;
  NeighbourKey next_hop = {path.interface, family, flow.destination};
  if (path.gateway_family == kIpv6) {
    next_hop = {path.interface, kIpv6, path.gateway};
    params.family = AF_INET6;
    std::memcpy(params.ipv6_dst, path.gateway.data(), address_size(kIpv6));
  } else if (path.gateway_family == kIpv4) {
    next_hop.address = path.gateway;
    std::memcpy(params.ipv6_dst, path.gateway.data(), address_size(kIpv4));
  }

  if ((flags & abi::kFibSkipNeighbour) == 0) {
    const auto* neighbour = find_entry<kNeighbours, MacAddress>(network, next_hop);
    if (neighbour == nullptr) return BPF_FIB_LKUP_RET_NO_NEIGH;
    std::memcpy(params.dmac, neighbour->data(), sizeof(params.dmac));
    std::memcpy(params.smac, egress->address.data(), sizeof(params.smac));
  }
  params.h_vlan_proto = 0;
  params.h_vlan_TCI = 0;
  if (checks_mtu) params.mtu_result = mtu;
  return BPF_FIB_LKUP_RET_SUCCESS;
}

template <Family family>
int look_up_in_family(const Network& network, bpf_fib_lookup& params, u32 flags, bool checks_mtu) {
  if (family == kIpv6 &&
      (is_confined_to_link(params.ipv6_dst) || is_confined_to_link(params.ipv6_src))) {
    return BPF_FIB_LKUP_RET_NOT_FWDED;
  }
  const InterfaceEntry* ingress = find_interface(network, params.ifindex);
  if (ingress == nullptr) return -ENODEV;
  if ((flags & kFibVlanInput) != 0) return BPF_FIB_LKUP_RET_NOT_FWDED;
  if (ingress->forwards[family] == 0) return BPF_FIB_LKUP_RET_FWD_DISABLED;
  if (ingress->is_in_vrf != 0) return BPF_FIB_LKUP_RET_NOT_FWDED;

  Flow flow = flow_of<family>(params, flags);
  flow.has_custom_rules = ingress->has_custom_rules[family] != 0;
  const Path path = route_flow<family>(network, flow);
  const int verdict = verdict_for(path.type);
  if (verdict != BPF_FIB_LKUP_RET_SUCCESS) return verdict;
  return report_path<family>(network, flow, path, params, flags, checks_mtu);
}

int look_up(const Network* network, bpf_fib_lookup& params, u32 flags, bool checks_mtu) {
  if (params.family != AF_INET && params.family != AF_INET6) return -EAFNOSUPPORT;
  if (network == nullptr) return BPF_FIB_LKUP_RET_NOT_FWDED;
  return params.family == AF_INET ? look_up_in_family<kIpv4>(*network, params, flags, checks_mtu)
                                  : look_up_in_family<kIpv6>(*network, params, flags, checks_mtu);
}

}  // namespace
}  // namespace xb::runtime::fib

namespace xb::runtime {

i64 xb_fib_search(const Network* network, bpf_fib_lookup* params, u32 flags) {
  if ((flags & ~fib::kXdpLookupFlags) != 0) return -EINVAL;
  return fib::look_up(network, *params, flags, true);
}

i64 xb_skb_fib_lookup(Execution* /*execution*/, const SkbFrame* frame, bpf_fib_lookup* params,
                      i32 size, u32 flags) {
  if (static_cast<u32>(size) < sizeof(*params) || (flags & ~fib::kSkbLookupFlags) != 0)
    return -EINVAL;
  const bool has_length = params->tot_len != 0;
  const int verdict = fib::look_up(frame->network, *params, flags, has_length);
  if (verdict != BPF_FIB_LKUP_RET_SUCCESS || has_length) return verdict;

  // Given no length, it checks the packet itself.
  const fib::InterfaceEntry* egress = fib::find_interface(*frame->network, params->ifindex);
  if (egress == nullptr) return -ENODEV;
  params->mtu_result = egress->mtu;
  const bool fits = frame->md.len <= egress->mtu + egress->header_size + fib::kVlanTagSize;
  return fits || frame->md.gso_size != 0 ? verdict : BPF_FIB_LKUP_RET_FRAG_NEEDED;
}

}  // namespace xb::runtime
