// Keeps the first kilobyte of the last large frame that each CPU saw.
#include "packet.h"

struct kilobyte {
  __u8 bytes[1024];
};

struct {
  __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
  __uint(max_entries, 1);
  __type(key, __u32);
  __type(value, struct kilobyte);
} last_frame SEC(".maps");

SEC("xdp")
int snapshot(struct xdp_md* ctx) {
  __u32 only = 0;
  struct kilobyte* copy = bpf_map_lookup_elem(&last_frame, &only);
  // This fails, and changes nothing, for a shorter frame.
  if (copy) bpf_xdp_load_bytes(ctx, 0, copy, sizeof(*copy));
  return XDP_PASS;
}

char LICENSE[] SEC("license") = "Dual MIT/GPL";
