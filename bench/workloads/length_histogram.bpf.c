#include "examples/length_histogram.bpf.c"
#include "bench/workloads/workload.h"

WORKLOAD {
  frame.ip->tot_len = bpf_htons(next_flow());
  return length_histogram(ctx);
}
