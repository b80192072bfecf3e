// Hands every frame to the kernel's network stack.
#include "packet.h"

SEC("xdp")
int pass(struct xdp_md* ctx) { return XDP_PASS; }

char LICENSE[] SEC("license") = "Dual MIT/GPL";
