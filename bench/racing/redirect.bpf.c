// The MAC swap, leaving by the same port through each kind of redirect.
#include "examples/mac_swap.bpf.c"

struct {
  __uint(type, BPF_MAP_TYPE_DEVMAP);
  __uint(max_entries, 256);
  __type(key, __u32);
  __type(value, __u32);
} ports SEC(".maps");

SEC("xdp") __attribute__((flatten)) int redirect(struct xdp_md* ctx) {
  return mac_swap(ctx) == XDP_TX ? bpf_redirect(ctx->ingress_ifindex, 0) : XDP_DROP;
}

SEC("xdp") __attribute__((flatten)) int redirect_map(struct xdp_md* ctx) {
  return mac_swap(ctx) == XDP_TX ? bpf_redirect_map(&ports, ctx->ingress_ifindex, 0) : XDP_DROP;
}
