#include "examples/protocol_counter.bpf.c"
#include "bench/workloads/workload.h"

WORKLOAD {
  frame.ip->protocol = next_flow();
  return protocol_counter(ctx);
}
