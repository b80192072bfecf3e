#include "examples/ping_responder.bpf.c"
#include "bench/workloads/workload.h"

WORKLOAD {
  struct icmp_header* icmp = (void*)&frame->source_port;
  frame->ip.saddr = next_address();
  icmp->type = ICMP_ECHO_REQUEST;
  int verdict = ping_responder(ctx);
  note(icmp->checksum);
  return verdict;
}
