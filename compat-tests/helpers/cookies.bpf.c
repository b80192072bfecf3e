// SYN cookies for a frame with a plain IP header.
#include "examples/packet.h"

__s64 answer;
int checks, is_ipv6;
__u32 tcp_size;

SEC("xdp") int ask(struct xdp_md* ctx) {
  char headers[100] = {};
  __u64 size = tcp_size - 1;
  if (bpf_xdp_load_bytes(ctx, 14, headers, sizeof(headers)) || size >= 60) return XDP_ABORTED;
  // Older verifiers learn nothing from a comparison with zero.
  asm volatile("%0 += 1" : "+r"(size));
  void* tcp = headers + 20;
  void* tcp6 = headers + 40;
  if (is_ipv6) {
    answer = checks ? bpf_tcp_raw_check_syncookie_ipv6((void*)headers, tcp6)
                    : bpf_tcp_raw_gen_syncookie_ipv6((void*)headers, tcp6, size);
  } else {
    answer = checks ? bpf_tcp_raw_check_syncookie_ipv4((void*)headers, tcp)
                    : bpf_tcp_raw_gen_syncookie_ipv4((void*)headers, tcp, size);
  }
  return XDP_PASS;
}

char LICENSE[] SEC("license") = "GPL";
