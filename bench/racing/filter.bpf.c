#include "examples/prefix_filter.bpf.c"

// The example, sending on what it would pass.
SEC("xdp") __attribute__((flatten)) int filter(struct xdp_md* ctx) {
  return prefix_filter(ctx) == XDP_PASS ? XDP_TX : XDP_DROP;
}
