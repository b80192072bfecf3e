#include "examples/firewall.bpf.c"
#include "bench/workloads/workload.h"

WORKLOAD {
  frame.ip->saddr = next_address();
  return firewall(ctx);
}
