// Components for libxdp's dispatcher. A test frame's first two payload bytes are their verdicts,
// and each appends its digit to the third.
#include "examples/packet.h"

static __always_inline int run_component(struct xdp_md* ctx, __u8 position) {
  struct ethhdr* ethernet = frame_start(ctx);
  __u8* payload = (void*)(ethernet + 1);
  if ((void*)(payload + 3) > frame_end(ctx) || ethernet->h_proto != bpf_htons(0x88b5)) {
    return XDP_PASS;
  }
  payload[2] = payload[2] * 10 + position;
  return payload[position - 1];
}

SEC("xdp") int one(struct xdp_md* ctx) { return run_component(ctx, 1); }
SEC("xdp") int two(struct xdp_md* ctx) { return run_component(ctx, 2); }

char LICENSE[] SEC("license") = "GPL";
