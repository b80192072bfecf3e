// Sends every frame back where it came from.
#include "packet.h"

SEC("xdp")
int mac_swap(struct xdp_md* ctx) {
  struct ethhdr* ethernet = frame_start(ctx);
  if ((void*)(ethernet + 1) > frame_end(ctx)) return XDP_DROP;
  swap_macs(ethernet);
  return XDP_TX;
}

char LICENSE[] SEC("license") = "Dual MIT/GPL";
