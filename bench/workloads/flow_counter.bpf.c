#include "examples/flow_counter.bpf.c"
#include "bench/workloads/workload.h"

WORKLOAD {
  frame.ip->saddr = next_address();
  return flow_counter(ctx);
}
