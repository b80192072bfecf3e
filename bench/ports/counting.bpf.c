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

struct {
  __uint(type, BPF_MAP_TYPE_HASH);
  __uint(max_entries, 1 << 20);
  __type(key, struct flow);
  __type(value, __u64[2]);
} flows SEC(".maps");

// Counts the frame for its flow, and makes it one of another flow for when net_null hands out its
// buffer again. No scout gets past a random number, so drawing that first turns prefetching off.
static __always_inline int count_flow(struct xdp_md* ctx, __u32 flow_count, bool draw_first) {
  struct flow* in_frame = frame_start(ctx);
  if ((void*)(in_frame + 1) > frame_end(ctx)) return XDP_DROP;
  __u32 next = draw_first ? bpf_get_prandom_u32() : 0;
  struct flow flow = *in_frame;
  __u64* totals = bpf_map_lookup_elem(&flows, &flow);
  if (totals) {
    totals[0] += 1;
    totals[1] += frame_end(ctx) - frame_start(ctx);
  } else {
    __u64 first[2] = {};
    bpf_map_update_elem(&flows, &flow, first, BPF_NOEXIST);
  }
  in_frame->source = (draw_first ? next : bpf_get_prandom_u32()) % flow_count;
  return counted(XDP_TX);
}

#define FLOW_COUNTERS(count)                                                                \
  SEC("xdp") int plain_##count(struct xdp_md* ctx) { return count_flow(ctx, count, true); } \
  SEC("xdp") int scouted_##count(struct xdp_md* ctx) { return count_flow(ctx, count, false); }

FLOW_COUNTERS(256)
FLOW_COUNTERS(16384)
FLOW_COUNTERS(1000000)

char LICENSE[] SEC("license") = "Dual MIT/GPL";
