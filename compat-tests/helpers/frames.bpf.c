#include "compat-tests/helpers/probe.h"

extern int bpf_xdp_pull_data(struct xdp_md* context, __u32 length) __ksym __weak;

static int report(struct xdp_md* context, long result) {
  io.results[0] = result;
  io.results[1] = bpf_xdp_get_buff_len(context);
  io.results[2] = context->data_end - context->data;
  io.results[3] = context->data - context->data_meta;
  return XDP_PASS;
}

SEC("xdp.frags")
int adjust_head(struct xdp_md* context) {
  return report(context, bpf_xdp_adjust_head(context, io.args[0]));
}

SEC("xdp.frags")
int adjust_tail(struct xdp_md* context) {
  io.results[4] = bpf_xdp_adjust_tail(context, io.args[1]);
  return report(context, bpf_xdp_adjust_tail(context, io.args[0]));
}

SEC("xdp.frags")
int load_bytes(struct xdp_md* context) {
  return report(context,
                bpf_xdp_load_bytes(context, io.args[0], io.first, BOUNDED(1, 1, TEXT_SIZE)));
}

SEC("xdp.frags")
int store_bytes(struct xdp_md* context) {
  return report(context,
                bpf_xdp_store_bytes(context, io.args[0], io.first, BOUNDED(1, 1, TEXT_SIZE)));
}

/* The size is a constant and the buffer lies on the stack, as in most programs. */
SEC("xdp.frags")
int increment_word(struct xdp_md* context) {
  __u64 word = 7;
  io.results[4] = bpf_xdp_load_bytes(context, io.args[0], &word, sizeof(word));
  io.results[5] = word++;
  return report(context, bpf_xdp_store_bytes(context, io.args[0], &word, sizeof(word)));
}

SEC("xdp.frags")
int pull_data(struct xdp_md* context) {
  return report(context, bpf_xdp_pull_data(context, io.args[0]));
}

SEC("xdp")
int csum_diff(struct xdp_md* context) {
  __u64 skew = BOUNDED(3, 0, 7);
  return bpf_csum_diff((void*)io.first + skew, BOUNDED(0, 0, TEXT_SIZE - 8),
                       (void*)io.second + skew, BOUNDED(1, 0, TEXT_SIZE - 8), io.args[2]);
}

SEC("xdp")
int csum_of_known_sizes(struct xdp_md* context) {
  io.results[0] = bpf_csum_diff(NULL, 0, (void*)io.first, 20, 0);
  io.results[1] = bpf_csum_diff((void*)io.first, 4, (void*)io.second, 4, io.args[0]);
  io.results[2] = bpf_csum_diff((void*)io.first, 40, NULL, 0, io.args[0]);
  io.results[3] = bpf_csum_diff(NULL, 0, (void*)io.first, 508, io.args[0]);
  io.results[4] = bpf_csum_diff(NULL, 0, NULL, 0, io.args[0]);
  return XDP_PASS;
}

SEC("xdp")
int redirect(struct xdp_md* context) { return bpf_redirect(io.args[0], io.args[1]); }

#define REDIRECT_THROUGH(name, map_type)                    \
  struct {                                                  \
    __uint(type, map_type);                                 \
    __uint(max_entries, 2);                                 \
    __uint(key_size, 4);                                    \
    __uint(value_size, 4);                                  \
  } name SEC(".maps");                                      \
  SEC("xdp") int via_##name(struct xdp_md* context) {       \
    return bpf_redirect_map(&name, io.args[0], io.args[1]); \
  }

REDIRECT_THROUGH(devmap, BPF_MAP_TYPE_DEVMAP)
REDIRECT_THROUGH(devmap_hash, BPF_MAP_TYPE_DEVMAP_HASH)
REDIRECT_THROUGH(cpumap, BPF_MAP_TYPE_CPUMAP)
REDIRECT_THROUGH(xskmap, BPF_MAP_TYPE_XSKMAP)
