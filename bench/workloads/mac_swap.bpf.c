#include "examples/mac_swap.bpf.c"
#include "bench/workloads/workload.h"

WORKLOAD {
  frame.ip->saddr = next_address();
  return mac_swap(ctx);
}
