// What the Go client loads: each packet is counted, and reported through both kinds of buffer.
#include "examples/packet.h"

enum { TEST_ETHER_TYPE = 0x88b5 };

struct event {
  __u32 generation;
  __u32 length;
};

const volatile __u32 first_generation;
__u64 packets;

struct {
  __uint(type, BPF_MAP_TYPE_HASH);
  __uint(max_entries, 16);
  __type(key, __u32);
  __type(value, __u32);
} last_length SEC(".maps");

struct {
  __uint(type, BPF_MAP_TYPE_RINGBUF);
  __uint(max_entries, 4096);
} ring SEC(".maps");

struct {
  __uint(type, BPF_MAP_TYPE_PERF_EVENT_ARRAY);
  __uint(key_size, 4);
  __uint(value_size, 4);
} samples SEC(".maps");

static __always_inline int report(struct xdp_md* ctx, __u32 generation) {
  struct ethhdr* ethernet = frame_start(ctx);
  if ((void*)(ethernet + 1) > frame_end(ctx)) return XDP_PASS;
  if (ethernet->h_proto != bpf_htons(TEST_ETHER_TYPE)) return XDP_PASS;

  struct event event = {generation, frame_end(ctx) - frame_start(ctx)};
  __sync_fetch_and_add(&packets, 1);
  bpf_map_update_elem(&last_length, &event.generation, &event.length, BPF_ANY);
  bpf_ringbuf_output(&ring, &event, sizeof(event), 0);
  bpf_perf_event_output(ctx, &samples, BPF_F_CURRENT_CPU, &event, sizeof(event));
  return XDP_DROP;
}

SEC("xdp")
int first(struct xdp_md* ctx) { return report(ctx, first_generation); }

SEC("xdp")
int second(struct xdp_md* ctx) { return report(ctx, first_generation + 1); }
