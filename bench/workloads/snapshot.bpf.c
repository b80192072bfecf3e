#include "examples/snapshot.bpf.c"
#include "bench/workloads/workload.h"

WORKLOAD {
  frame.ip->saddr = next_address();
  return snapshot(ctx);
}
