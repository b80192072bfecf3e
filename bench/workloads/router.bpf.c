#include "examples/router.bpf.c"
#include "bench/workloads/workload.h"

WORKLOAD {
  frame.ip->daddr = bpf_htonl(DESTINATION_OF_FLOW(next_flow()));
  frame.ip->ttl = 64;
  int verdict = router(ctx);
  note(frame.ethernet->h_dest[5]);
  return verdict;
}
