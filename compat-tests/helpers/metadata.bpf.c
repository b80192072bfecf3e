#include "compat-tests/helpers/probe.h"

struct {
  __uint(type, BPF_MAP_TYPE_PROG_ARRAY);
  __uint(max_entries, 1);
  __uint(key_size, 4);
  __uint(value_size, 4);
} next SEC(".maps");

/* Null if the metadata is shorter than a word. */
static __always_inline __u32* first_word(struct xdp_md* context) {
  __u32* word = (void*)(long)context->data_meta;
  return (void*)(word + 1) <= (void*)(long)context->data ? word : NULL;
}

/* The headroom is not cleared, so only what a program has written there can be compared. */
static __always_inline void fill(struct xdp_md* context) {
  __u32* word = (void*)(long)context->data_meta;
  for (__u32 index = 0; index < 64 && (void*)(word + 1) <= (void*)(long)context->data; ++index) {
    *word++ = 0xa0a0a000 + index;
  }
}

static __always_inline int report(struct xdp_md* context) {
  const __u32* word = first_word(context);
  io.results[2] = context->data - context->data_meta;
  io.results[3] = word ? *word : 0;
  io.results[4] = bpf_xdp_get_buff_len(context);
  return XDP_PASS;
}

SEC("xdp.frags")
int adjust_meta(struct xdp_md* context) {
  io.results[0] = bpf_xdp_adjust_meta(context, io.args[0]);
  fill(context);
  io.results[1] = bpf_xdp_adjust_meta(context, io.args[1]);
  return report(context);
}

SEC("xdp.frags")
int meta_then_head(struct xdp_md* context) {
  io.results[0] = bpf_xdp_adjust_meta(context, io.args[0]);
  fill(context);
  io.results[1] = bpf_xdp_adjust_head(context, io.args[1]);
  if (io.results[1] == 0 && io.args[1] < 0) {
    bpf_xdp_store_bytes(context, 0, io.first, TEXT_SIZE / 4);
  }
  return report(context);
}

SEC("xdp.frags")
int head_then_meta(struct xdp_md* context) {
  io.results[0] = bpf_xdp_adjust_head(context, io.args[0]);
  bpf_xdp_store_bytes(context, 0, io.first, TEXT_SIZE / 4);
  io.results[1] = bpf_xdp_adjust_meta(context, io.args[1]);
  fill(context);
  return report(context);
}

SEC("xdp.frags")
int meta_then_tail_call(struct xdp_md* context) {
  io.results[0] = bpf_xdp_adjust_meta(context, io.args[0]);
  fill(context);
  bpf_tail_call(context, &next, 0);
  return XDP_ABORTED;
}

SEC("xdp.frags")
int after_tail_call(struct xdp_md* context) {
  io.results[1] = bpf_xdp_adjust_meta(context, io.args[1]);
  return report(context);
}
