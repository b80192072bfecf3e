// Spreads TCP and UDP flows over backends by rewriting their destination. It keeps no state, so
// changing the table moves flows; balancer.bpf.c does better.
#include "packet.h"

enum { SLOTS = 256 };

struct backend {
  __be32 address;
  __u8 mac[ETH_ALEN];
};

// Fill every slot. A backend's share of the slots is its share of the flows.
struct {
  __uint(type, BPF_MAP_TYPE_ARRAY);
  __uint(max_entries, SLOTS);
  __type(key, __u32);
  __type(value, struct backend);
} backends SEC(".maps");

static __always_inline bool mend_transport(const struct packet* packet, __be32 destination) {
  if (packet->ip->protocol == IPPROTO_TCP) {
    struct tcphdr* tcp = packet->transport;
    if ((void*)(tcp + 1) > packet->end) return false;
    replace_in_checksum(&tcp->check, packet->ip->daddr, destination);
    return true;
  }
  struct udphdr* udp = packet->transport;
  if (udp->check == 0) return true;  // The sender left it out.
  replace_in_checksum(&udp->check, packet->ip->daddr, destination);
  if (udp->check == 0) udp->check = 0xffff;
  return true;
}

SEC("xdp")
int simple_balancer(struct xdp_md* ctx) {
  struct packet packet;
  struct flow flow;
  if (!parse_ipv4(ctx, &packet) || !parse_flow(&packet, &flow)) return XDP_PASS;

  __u32 slot = hash_flow(&flow) % SLOTS;
  struct backend* backend = bpf_map_lookup_elem(&backends, &slot);
  if (!backend || backend->address == 0) return XDP_PASS;

  __be32 destination = backend->address;
  if (!mend_transport(&packet, destination)) return XDP_DROP;
  replace_in_checksum(&packet.ip->check, packet.ip->daddr, destination);
  packet.ip->daddr = destination;
  __builtin_memcpy(packet.ethernet->h_source, packet.ethernet->h_dest, ETH_ALEN);
  __builtin_memcpy(packet.ethernet->h_dest, backend->mac, ETH_ALEN);
  return XDP_TX;
}

char LICENSE[] SEC("license") = "Dual MIT/GPL";
