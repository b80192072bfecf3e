// The programs that bench/dataplane attaches. Each counts its frames in a per-CPU array.
#include "examples/packet.h"

struct {
  __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
  __uint(max_entries, 1);
  __type(key, __u32);
  __type(value, __u64);
} counts SEC(".maps");

static __always_inline int counted(int verdict) {
  __u32 key = 0;
  __u64* count = bpf_map_lookup_elem(&counts, &key);
  if (count) ++*count;
  return verdict;
}

SEC("xdp") int drop(struct xdp_md* ctx) { return counted(XDP_DROP); }

SEC("xdp") int pass(struct xdp_md* ctx) { return counted(XDP_PASS); }

SEC("xdp") int swap(struct xdp_md* ctx) {
  struct ethhdr* ethernet = frame_start(ctx);
  if ((void*)(ethernet + 1) > frame_end(ctx)) return XDP_DROP;
  swap_macs(ethernet);
  return counted(XDP_TX);
}

char LICENSE[] SEC("license") = "Dual MIT/GPL";
