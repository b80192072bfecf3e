// The programs that bench/dataplane and bench/nic attach. Each counts its frames in a per-CPU
// array.
#include "examples/packet.h"

struct {
  __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
  __uint(max_entries, 1);
  __type(key, __u32);
  __type(value, __u64);
} counts SEC(".maps");

struct gap {
  __u64 last_frame, ns;
};

struct {
  __uint(type, BPF_MAP_TYPE_ARRAY);
  __uint(max_entries, 1);
  __type(key, __u32);
  __type(value, struct gap);
} longest_gap SEC(".maps");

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

SEC("xdp") int time_gaps(struct xdp_md* ctx) {
  const __u32 key = 0;
  struct gap* longest = bpf_map_lookup_elem(&longest_gap, &key);
  if (!longest) return XDP_ABORTED;
  const __u64 last = longest->last_frame, now = bpf_ktime_get_ns();
  if (last != 0 && now - last > longest->ns) longest->ns = now - last;
  longest->last_frame = now;
  return counted(XDP_DROP);
}

// The byte after a test frame's header is its verdict. A redirect leaves by the same interface.
SEC("xdp") int obey(struct xdp_md* ctx) {
  struct ethhdr* ethernet = frame_start(ctx);
  __u8* order = (void*)(ethernet + 1);
  if ((void*)(order + 1) > frame_end(ctx) || ethernet->h_proto != bpf_htons(0x88b5))
    return XDP_PASS;
  return counted(*order == XDP_REDIRECT ? bpf_redirect(ctx->ingress_ifindex, 0) : *order);
}

char LICENSE[] SEC("license") = "Dual MIT/GPL";
