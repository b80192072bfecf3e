// Counts IPv4 packets by protocol, and drops the protocols that the control plane has blocked.
#include "packet.h"

struct {
  __uint(type, BPF_MAP_TYPE_ARRAY);
  __uint(max_entries, 256);
  __type(key, __u32);
  __type(value, __u32);
} blocked SEC(".maps");

struct {
  __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
  __uint(max_entries, 256);
  __type(key, __u32);
  __type(value, __u64);
} packets SEC(".maps");

SEC("xdp")
int protocol_counter(struct xdp_md* ctx) {
  struct packet packet;
  if (!parse_ipv4(ctx, &packet)) return XDP_PASS;

  __u32 protocol = packet.ip->protocol;
  __u64* count = bpf_map_lookup_elem(&packets, &protocol);
  if (count) *count += 1;
  __u32* is_blocked = bpf_map_lookup_elem(&blocked, &protocol);
  return is_blocked && *is_blocked ? XDP_DROP : XDP_PASS;
}

char LICENSE[] SEC("license") = "Dual MIT/GPL";
