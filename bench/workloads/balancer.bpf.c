#include "examples/balancer.bpf.c"
#include "bench/workloads/workload.h"

WORKLOAD {
  struct ethhdr original = *frame.ethernet;
  frame.ip->saddr = next_address();
  int verdict = balancer(ctx);
  return verdict == XDP_TX && strip(ctx, sizeof(struct iphdr), &original) ? verdict : XDP_ABORTED;
}
