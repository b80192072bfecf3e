#include "examples/prefix_filter.bpf.c"
#include "bench/workloads/workload.h"

WORKLOAD {
  frame.ip->saddr = next_address();
  return prefix_filter(ctx);
}
