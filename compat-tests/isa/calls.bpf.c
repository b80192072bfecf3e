// Calls that need BTF.

#include "examples/packet.h"

struct {
  __uint(type, BPF_MAP_TYPE_PROG_ARRAY);
  __uint(max_entries, 1);
  __type(key, __u32);
  __type(value, __u32);
} programs SEC(".maps");

SEC("xdp")
int returns_seven(struct xdp_md* context) { return 7; }

static __noinline int tail_calls(struct xdp_md* context) {
  bpf_tail_call(context, &programs, 0);
  // Hidden from the compiler, which would otherwise take it for the result of every call.
  volatile int fell_through = 1;
  return fell_through;
}

SEC("xdp")
int adds_to_subprogram(struct xdp_md* context) {
  volatile int kept_on_stack = 100;
  const int result = tail_calls(context);
  return result + kept_on_stack;
}

struct sum {
  struct xdp_md* context;
  __u32 total;
};

static long add_byte(__u32 index, struct sum* sum) {
  __u8 byte = 0;
  if (bpf_xdp_load_bytes(sum->context, index, &byte, 1) != 0) return 1;
  sum->total += byte;
  return 0;
}

SEC("xdp")
int sums_by_callback(struct xdp_md* context) {
  struct sum sum = {.context = context};
  bpf_loop(1000, add_byte, &sum, 0);
  return sum.total;
}

struct pair {
  __u8 first;
  __u8 second;
};

__noinline int swap(struct pair* pair) {
  if (!pair) return 1;
  *pair = (struct pair){pair->second, pair->first};
  return 0;
}

SEC("xdp")
int swaps_by_global_function(struct xdp_md* context) {
  struct pair pair = {};
  if (bpf_xdp_load_bytes(context, 1, &pair, sizeof(pair)) != 0 || swap(&pair) != 0) return 0;
  return pair.first << 8 | pair.second;
}

char LICENSE[] SEC("license") = "GPL";
