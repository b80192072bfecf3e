// Only a verifier that knows the count of possible CPUs to be at most 2 accepts this.
//
// per_cpu.bpf.o is this file, compiled by clang 14. per-cpu-store/ holds what an earlier release
// signed when bpftool loaded that on a host with two. Never make them anew.
#include <linux/bpf.h>

#include <bpf/bpf_helpers.h>

struct {
  __uint(type, BPF_MAP_TYPE_ARRAY);
  __uint(max_entries, 1);
  __type(key, __u32);
  __type(value, __u64[2]);
} counts SEC(".maps");

SEC("xdp") int per_cpu(struct xdp_md* context) {
  __u32 key = 0;
  __u64* by_cpu = bpf_map_lookup_elem(&counts, &key);
  if (by_cpu) by_cpu[bpf_get_smp_processor_id()]++;
  return XDP_TX;
}

char licence[] SEC("license") = "GPL";
