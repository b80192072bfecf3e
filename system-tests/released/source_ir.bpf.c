// source_ir.bpf.o is what an earlier release's `xdp-broker cc` made of this file, signed by the key
// of source-ir-signer.pub. Never make it anew.
#include <linux/bpf.h>

#include <bpf/bpf_helpers.h>

struct {
  __uint(type, BPF_MAP_TYPE_ARRAY);
  __uint(max_entries, 1);
  __type(key, __u32);
  __type(value, __u32);
} runs SEC(".maps");
const volatile __u32 factor = 21;

__noinline int scaled(int value) { return value * factor; }

SEC("xdp") int source_ir(struct xdp_md* context) {
  __u32 key = 0;
  __u32* count = bpf_map_lookup_elem(&runs, &key);
  return count ? scaled(*count += 2) : XDP_ABORTED;
}

char licence[] SEC("license") = "GPL";
