// Ordinary XDP programs, which the tests load as extensions just as libxdp does.
#include "examples/packet.h"

char LICENSE[] SEC("license") = "GPL";

__u64 calls;

SEC("xdp")
int seven(struct xdp_md* context) {
  calls++;
  return 7;
}

SEC("xdp")
int frame_length(struct xdp_md* context) { return bpf_xdp_get_buff_len(context); }
