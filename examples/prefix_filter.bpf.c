// Gives each IPv4 packet the verdict of the longest prefix that matches its source.
#include "packet.h"

struct prefix {
  __u32 length;
  __be32 address;
};

// The values are XDP_DROP and XDP_PASS.
struct {
  __uint(type, BPF_MAP_TYPE_LPM_TRIE);
  __uint(map_flags, BPF_F_NO_PREALLOC);
  __uint(max_entries, 65536);
  __type(key, struct prefix);
  __type(value, __u32);
} rules SEC(".maps");

SEC("xdp")
int prefix_filter(struct xdp_md* ctx) {
  struct packet packet;
  if (!parse_ipv4(ctx, &packet)) return XDP_PASS;

  struct prefix source = {.length = 32, .address = packet.ip->saddr};
  __u32* verdict = bpf_map_lookup_elem(&rules, &source);
  return verdict && *verdict == XDP_DROP ? XDP_DROP : XDP_PASS;
}

char LICENSE[] SEC("license") = "Dual MIT/GPL";
