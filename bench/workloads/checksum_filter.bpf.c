#include "examples/checksum_filter.bpf.c"
#include "bench/workloads/workload.h"

WORKLOAD {
  // The ports always add up to 0xffff, so the checksum stays right.
  frame.udp->source = next_flow();
  frame.udp->dest = ~frame.udp->source;
  return checksum_filter(ctx);
}
