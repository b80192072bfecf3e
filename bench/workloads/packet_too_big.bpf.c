#include "examples/packet_too_big.bpf.c"
#include "bench/workloads/workload.h"

WORKLOAD {
  struct ethhdr original = *frame.ethernet;
  int length = frame_end(ctx) - (void*)frame.ip;
  frame.ip->saddr = next_address();
  frame.ip->frag_off = bpf_htons(DONT_FRAGMENT);
  int verdict = packet_too_big(ctx);
  if (!strip(ctx, ADDED_BYTES, &original)) return XDP_ABORTED;
  return bpf_xdp_adjust_tail(ctx, length - QUOTED_BYTES) ? XDP_ABORTED : verdict;
}
