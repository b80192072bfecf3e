// Forwards IPv4 and IPv6 by the kernel's routes and neighbours. Attach it to each interface, turn
// forwarding on, and list the interfaces that it may send on in `router_ports`, each by its
// ifindex:
//
//   bpftool map update name router_ports key 3 0 0 0 value 3 0 0 0
//
// Whatever it cannot forward goes to the stack, which also finds the neighbours that it lacks.
#include <linux/ipv6.h>

#include "packet.h"

enum { FAMILY_IPV4 = 2, FAMILY_IPV6 = 10 };

struct {
  __uint(type, BPF_MAP_TYPE_DEVMAP_HASH);
  __uint(max_entries, 256);
  __type(key, __u32);
  __type(value, __u32);
} router_ports SEC(".maps");

// Frames forwarded.
struct {
  __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
  __uint(max_entries, 1);
  __type(key, __u32);
  __type(value, __u64);
} router_frames SEC(".maps");

// On success the frame has its new Ethernet addresses and its way out.
static __always_inline bool route(struct xdp_md* ctx, struct ethhdr* ethernet,
                                  struct bpf_fib_lookup* fib) {
  fib->ifindex = ctx->ingress_ifindex;
  if (bpf_fib_lookup(ctx, fib, sizeof(*fib), 0) != BPF_FIB_LKUP_RET_SUCCESS) return false;
  if (bpf_redirect_map(&router_ports, fib->ifindex, XDP_PASS) != XDP_REDIRECT) return false;
  __builtin_memcpy(ethernet->h_dest, fib->dmac, ETH_ALEN);
  __builtin_memcpy(ethernet->h_source, fib->smac, ETH_ALEN);

  __u32 only_key = 0;
  __u64* frames = bpf_map_lookup_elem(&router_frames, &only_key);
  if (frames) ++*frames;
  return true;
}

static __always_inline int forward_ipv4(struct xdp_md* ctx, struct packet* packet) {
  struct iphdr* ip = packet->ip;
  if (ip->ttl <= 1 || ip->ihl != 5) return XDP_PASS;
  struct bpf_fib_lookup fib = {.family = FAMILY_IPV4,
                               .l4_protocol = ip->protocol,
                               .tot_len = bpf_ntohs(ip->tot_len),
                               .tos = ip->tos,
                               .ipv4_src = ip->saddr,
                               .ipv4_dst = ip->daddr};
  if (!route(ctx, packet->ethernet, &fib)) return XDP_PASS;
  __be32 before = *(__be16*)&ip->ttl;
  --ip->ttl;
  replace_in_checksum(&ip->check, before, *(__be16*)&ip->ttl);
  return XDP_REDIRECT;
}

static __always_inline int forward_ipv6(struct xdp_md* ctx) {
  struct ethhdr* ethernet = frame_start(ctx);
  struct ipv6hdr* ip = (void*)(ethernet + 1);
  if ((void*)(ip + 1) > frame_end(ctx) || ethernet->h_proto != bpf_htons(ETH_P_IPV6))
    return XDP_PASS;
  if (ip->hop_limit <= 1 || ip->nexthdr == IPPROTO_HOPOPTS) return XDP_PASS;
  struct bpf_fib_lookup fib = {.family = FAMILY_IPV6,
                               .l4_protocol = ip->nexthdr,
                               .tot_len = sizeof(*ip) + bpf_ntohs(ip->payload_len),
                               .flowinfo = *(__be32*)ip & bpf_htonl(0x0fffffff)};
  __builtin_memcpy(fib.ipv6_src, &ip->saddr, sizeof(fib.ipv6_src));
  __builtin_memcpy(fib.ipv6_dst, &ip->daddr, sizeof(fib.ipv6_dst));
  if (!route(ctx, ethernet, &fib)) return XDP_PASS;
  --ip->hop_limit;
  return XDP_REDIRECT;
}

SEC("xdp")
int router(struct xdp_md* ctx) {
  struct packet packet;
  return parse_ipv4(ctx, &packet) ? forward_ipv4(ctx, &packet) : forward_ipv6(ctx);
}

char LICENSE[] SEC("license") = "Dual MIT/GPL";
