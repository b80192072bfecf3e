#include "examples/ping_responder.bpf.c"
#include "bench/workloads/workload.h"

WORKLOAD {
  struct icmp_header* icmp = (void*)frame.udp;
  frame.ip->saddr = next_address();
  *(__be16*)icmp = bpf_htons(ICMP_ECHO_REQUEST << 8);
  int verdict = ping_responder(ctx);
  note(icmp->checksum);
  return verdict;
}
