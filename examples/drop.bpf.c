// Drops every frame.
#include "packet.h"

SEC("xdp")
int drop(struct xdp_md* ctx) { return XDP_DROP; }

char LICENSE[] SEC("license") = "Dual MIT/GPL";
