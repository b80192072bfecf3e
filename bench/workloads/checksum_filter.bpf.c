#include "examples/checksum_filter.bpf.c"
#include "bench/workloads/workload.h"

WORKLOAD {
  // The ports always add up to 0xffff, so the checksum stays right.
  frame->source_port = next_flow();
  frame->destination_port = ~frame->source_port;
  return checksum_filter(ctx);
}
