// Reports the start of each HTTP request through a ring buffer, and passes everything on.
#include "packet.h"

struct request {
  struct flow flow;
  __u32 length;
  char text[68];
};

struct {
  __uint(type, BPF_MAP_TYPE_RINGBUF);
  __uint(max_entries, 1 << 18);
} requests SEC(".maps");

static __always_inline bool starts_request(const __be32* payload) {
  switch (bpf_ntohl(*payload)) {
    case 'G' << 24 | 'E' << 16 | 'T' << 8 | ' ':
    case 'P' << 24 | 'U' << 16 | 'T' << 8 | ' ':
    case 'P' << 24 | 'O' << 16 | 'S' << 8 | 'T':
    case 'H' << 24 | 'E' << 16 | 'A' << 8 | 'D':
      return true;
    default:
      return false;
  }
}

SEC("xdp")
int http_observer(struct xdp_md* ctx) {
  struct packet packet;
  struct flow flow;
  if (!parse_ipv4(ctx, &packet) || !parse_flow(&packet, &flow)) return XDP_PASS;
  struct tcphdr* tcp = packet.transport;
  if (flow.protocol != IPPROTO_TCP || (void*)(tcp + 1) > packet.end) return XDP_PASS;
  __be32* payload = (void*)tcp + tcp->doff * 4;
  if ((void*)(payload + 1) > packet.end || !starts_request(payload)) return XDP_PASS;

  struct request* request = bpf_ringbuf_reserve(&requests, sizeof(*request), 0);
  if (!request) return XDP_PASS;
  __u64 length = packet.end - (void*)payload;
  if (length > sizeof(request->text)) length = sizeof(request->text);
  request->flow = flow;
  request->length = length;
  // Keeps the next check, which the verifier needs and the compiler does not. Linux 6.1 learns no
  // bound from a comparison with zero.
  barrier_var(length);
  if (length >= sizeof(*payload)) {
    bpf_xdp_load_bytes(ctx, (void*)payload - (void*)packet.ethernet, request->text, length);
  }
  bpf_ringbuf_submit(request, 0);
  return XDP_PASS;
}

char LICENSE[] SEC("license") = "Dual MIT/GPL";
