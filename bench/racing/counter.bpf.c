#include "examples/flow_counter.bpf.c"

// The example, sending on what it would pass.
SEC("xdp") __attribute__((flatten)) int counter(struct xdp_md* ctx) {
  return flow_counter(ctx) == XDP_PASS ? XDP_TX : XDP_DROP;
}
