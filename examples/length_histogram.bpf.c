// Counts IPv4 packets by the length in their header.
#include "packet.h"

struct {
  __uint(type, BPF_MAP_TYPE_HASH);
  __uint(max_entries, 65536);
  __type(key, __u32);
  __type(value, __u64);
} lengths SEC(".maps");

SEC("xdp")
int length_histogram(struct xdp_md* ctx) {
  struct packet packet;
  if (!parse_ipv4(ctx, &packet)) return XDP_PASS;

  __u32 length = bpf_ntohs(packet.ip->tot_len);
  __u64* count = bpf_map_lookup_elem(&lengths, &length);
  if (!count) {
    __u64 zero = 0;
    bpf_map_update_elem(&lengths, &length, &zero, BPF_NOEXIST);
    count = bpf_map_lookup_elem(&lengths, &length);
  }
  // Other CPUs count the same lengths.
  if (count) __sync_fetch_and_add(count, 1);
  return XDP_PASS;
}

char LICENSE[] SEC("license") = "Dual MIT/GPL";
