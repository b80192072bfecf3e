// Counts the packets and bytes of each TCP and UDP flow, and passes everything on.
// Read the counts with `bpftool map dump name flows`.
#include "packet.h"

struct totals {
  __u64 packets;
  __u64 bytes;
};

struct {
  __uint(type, BPF_MAP_TYPE_HASH);
  __uint(max_entries, 65536);
  __type(key, struct flow);
  __type(value, struct totals);
} flows SEC(".maps");

SEC("xdp")
int flow_counter(struct xdp_md* ctx) {
  struct packet packet;
  struct flow flow;
  if (!parse_ipv4(ctx, &packet) || !parse_flow(&packet, &flow)) return XDP_PASS;

  __u64 bytes = packet.end - (void*)packet.ethernet;
  struct totals* totals = bpf_map_lookup_elem(&flows, &flow);
  if (totals) {
    // A flow stays on one receive queue, so no other CPU writes here.
    totals->packets += 1;
    totals->bytes += bytes;
  } else {
    struct totals first = {.packets = 1, .bytes = bytes};
    bpf_map_update_elem(&flows, &flow, &first, BPF_NOEXIST);
  }
  return XDP_PASS;
}

char LICENSE[] SEC("license") = "Dual MIT/GPL";
