#include <linux/if_packet.h>
#include <linux/pkt_cls.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <string_view>

#include "runtime/helpers/skb/helpers.hpp"

// A test run sends its packet nowhere. Helpers that prepare the sending check their arguments as
// the kernel does, and then there is nothing to keep.
namespace xb::runtime {
namespace {

constexpr u64 kNoTunnelKey = 1U << 4;

// Older programs pass the shorter structures of their day.
bool is_tunnel_key_size(u32 size) {
  return size == sizeof(bpf_tunnel_key) || size == offsetof(bpf_tunnel_key, local_ipv6) ||
         size == offsetof(bpf_tunnel_key, tunnel_label) ||
         size == offsetof(bpf_tunnel_key, tunnel_ext) ||
         size == offsetof(bpf_tunnel_key, remote_ipv6[1]);
}

}  // namespace

u64 xb_skb_redirect(Execution*, u32, u64 flags) {
  return (flags & ~u64{BPF_F_INGRESS}) != 0 ? TC_ACT_SHOT : TC_ACT_REDIRECT;
}

i64 xb_skb_set_tunnel_key(Execution*, SkbFrame*, const void* key, u32 size, u64 flags) {
  constexpr u64 kKnownFlags = u64{BPF_F_TUNINFO_IPV6} | BPF_F_ZERO_CSUM_TX | BPF_F_DONT_FRAGMENT |
                              BPF_F_SEQ_NUMBER | kNoTunnelKey;
  if ((flags & ~kKnownFlags) != 0 || !is_tunnel_key_size(size)) return -EINVAL;
  bpf_tunnel_key whole{};
  std::memcpy(&whole, key, size);
  const bool stray_label = whole.tunnel_label != 0 && (flags & BPF_F_TUNINFO_IPV6) == 0;
  return stray_label || whole.tunnel_ext != 0 ? -EINVAL : 0;
}

i64 xb_skb_change_type(Execution*, SkbFrame* skb, u32 type) {
  if (type > PACKET_OTHERHOST) return -EINVAL;
  skb->md.pkt_type = type;
  return 0;
}

i64 xb_set_hash(Execution*, SkbFrame* skb, u32 hash) {
  skb->md.hash = hash;
  return 0;
}

i64 xb_set_hash_invalid(Execution* execution, SkbFrame* skb) {
  return xb_set_hash(execution, skb, 0);
}

// The kernel's flow hash has a secret key, so a program can rely only on this: the value is not
// zero, and one flow has one value.
u64 xb_get_hash_recalc(Execution*, SkbFrame* skb) {
  const std::string_view addresses(reinterpret_cast<const char*>(&skb->socket),
                                   sizeof(skb->socket));
  if (skb->md.hash == 0) skb->md.hash = std::max<u32>(std::hash<std::string_view>()(addresses), 1);
  return skb->md.hash;
}

// The dataplane's threads have no class of their own.
u64 xb_get_cgroup_classid(Execution*, const SkbFrame*) { return 0; }

// A test run's packet has no route, and so no realm.
u64 xb_get_route_realm(Execution*, const SkbFrame*) { return 0; }

}  // namespace xb::runtime
