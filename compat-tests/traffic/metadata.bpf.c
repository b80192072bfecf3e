// Puts metadata in front of each test frame, and has further programs look at it.
#include "compat-tests/traffic/traffic.h"
#include "examples/packet.h"

struct plan plan;
struct metadata_sighting on_arrival, after_tail_call, at_entry;

#define ONE_ENTRY_MAP(name, map_type, size) \
  struct {                                  \
    __uint(type, map_type);                 \
    __uint(key_size, 4);                    \
    __uint(value_size, size);               \
    __uint(max_entries, 1);                 \
  } name SEC(".maps")

ONE_ENTRY_MAP(next, BPF_MAP_TYPE_PROG_ARRAY, 4);
ONE_ENTRY_MAP(devices, BPF_MAP_TYPE_DEVMAP, 8);
ONE_ENTRY_MAP(cpus, BPF_MAP_TYPE_CPUMAP, 8);

static __always_inline __u64* label_of(struct xdp_md* ctx) {
  __u64* label = (void*)(long)ctx->data_meta;
  return (void*)(label + 1) <= frame_start(ctx) ? label : NULL;
}

static __always_inline void note(struct xdp_md* ctx, struct metadata_sighting* sighting) {
  const __u64* label = label_of(ctx);
  sighting->size = ctx->data - ctx->data_meta;
  sighting->label = label ? *label : 0;
}

SEC("xdp") int add_label(struct xdp_md* ctx) {
  struct ethhdr ethernet;
  if (bpf_xdp_load_bytes(ctx, 0, &ethernet, sizeof(ethernet))) return XDP_DROP;
  if (ethernet.h_proto != bpf_htons(0x88b5)) return XDP_PASS;
  note(ctx, &on_arrival);
  if (bpf_xdp_adjust_meta(ctx, -METADATA_SIZE)) return XDP_ABORTED;
  __u64* label = label_of(ctx);
  if (!label) return XDP_ABORTED;
  *label = METADATA_LABEL;
  if (bpf_xdp_adjust_head(ctx, plan.head) ||
      bpf_xdp_store_bytes(ctx, 0, &ethernet, sizeof(ethernet))) {
    return XDP_ABORTED;
  }
  bpf_tail_call(ctx, &next, 0);
  return XDP_ABORTED;
}

// With XDP_REDIRECT, the plan's target is ORDER_DEVMAP or ORDER_CPUMAP.
SEC("xdp") int decide(struct xdp_md* ctx) {
  note(ctx, &after_tail_call);
  if (plan.verdict != XDP_REDIRECT) return plan.verdict;
  if (plan.target == ORDER_DEVMAP) return bpf_redirect_map(&devices, 0, 0);
  return bpf_redirect_map(&cpus, 0, 0);
}

SEC("xdp/devmap") int on_device(struct xdp_md* ctx) {
  note(ctx, &at_entry);
  return XDP_PASS;
}

SEC("xdp/cpumap") int on_cpu(struct xdp_md* ctx) {
  note(ctx, &at_entry);
  return XDP_PASS;
}

char LICENSE[] SEC("license") = "GPL";
