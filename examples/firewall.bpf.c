// Drops VRRP, and all from the sources in a block list. Each entry counts what it has dropped.
#include "packet.h"

enum { PROTOCOL_VRRP = 112 };

struct {
  __uint(type, BPF_MAP_TYPE_PERCPU_HASH);
  __uint(max_entries, 65536);
  __type(key, __be32);
  __type(value, __u64);
} blocked SEC(".maps");

SEC("xdp")
int firewall(struct xdp_md* ctx) {
  struct packet packet;
  if (!parse_ipv4(ctx, &packet)) return XDP_PASS;
  if (packet.ip->protocol == PROTOCOL_VRRP) return XDP_DROP;

  __be32 source = packet.ip->saddr;
  __u64* dropped = bpf_map_lookup_elem(&blocked, &source);
  if (!dropped) return XDP_PASS;
  *dropped += 1;
  return XDP_DROP;
}

char LICENSE[] SEC("license") = "Dual MIT/GPL";
