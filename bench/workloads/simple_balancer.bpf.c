#include "examples/simple_balancer.bpf.c"
#include "bench/workloads/workload.h"

WORKLOAD {
  __be32 service = frame.ip->daddr;
  frame.ip->saddr = next_address();
  int verdict = simple_balancer(ctx);
  note(frame.ip->check);
  frame.ip->daddr = service;
  return verdict;
}
