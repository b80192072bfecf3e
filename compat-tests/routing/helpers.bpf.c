#include "compat-tests/routing/call.h"
#include "examples/packet.h"

struct {
  __uint(type, BPF_MAP_TYPE_ARRAY);
  __uint(max_entries, 1);
  __type(key, __u32);
  __type(value, struct routing_call);
} calls SEC(".maps");

static __always_inline int make_call(void* ctx) {
  __u32 only_key = 0;
  struct routing_call* call = bpf_map_lookup_elem(&calls, &only_key);
  if (!call) return 0;
  if (call->checks_mtu) {
    call->result =
        bpf_check_mtu(ctx, call->ifindex, &call->mtu_or_length, call->growth, call->flags);
  } else {
    call->result = bpf_fib_lookup(ctx, &call->fib, sizeof(call->fib), call->flags);
  }
  return 0;
}

SEC("xdp")
int from_xdp(struct xdp_md* ctx) { return make_call(ctx); }

SEC("tc")
int from_tc(struct __sk_buff* ctx) { return make_call(ctx); }

char LICENSE[] SEC("license") = "GPL";
