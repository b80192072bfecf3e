#include "examples/http_observer.bpf.c"
#include "bench/workloads/workload.h"

WORKLOAD {
  frame.ip->saddr = next_address();
  return http_observer(ctx);
}
