#include <linux/version.h>

#include "compat-tests/helpers/probe.h"

#if LINUX_VERSION_CODE < KERNEL_VERSION(6, 4, 0)
struct bpf_iter_num {
  __u64 opaque;
};
#endif
extern int bpf_iter_num_new(struct bpf_iter_num* iterator, int start, int end) __ksym __weak;
extern int* bpf_iter_num_next(struct bpf_iter_num* iterator) __ksym __weak;
extern void bpf_iter_num_destroy(struct bpf_iter_num* iterator) __ksym __weak;
extern void bpf_rcu_read_lock(void) __ksym __weak;
extern void bpf_rcu_read_unlock(void) __ksym __weak;

static long add_index(__u32 index, __u64* sum) {
  *sum += index;
  return index == io.args[2];
}

SEC("xdp")
int loop(struct xdp_md* context) {
  __u64 sum = 0;
  io.results[0] = bpf_loop(io.args[0], add_index, &sum, io.args[1]);
  io.results[1] = sum;
  return XDP_PASS;
}

SEC("xdp")
int iterate(struct xdp_md* context) {
  struct bpf_iter_num iterator;
  bpf_rcu_read_lock();
  io.results[0] = bpf_iter_num_new(&iterator, io.args[0], io.args[1]);
  for (int* number; (number = bpf_iter_num_next(&iterator));) {
    io.results[1] += *number;
    /* On a slow machine the longest range would take long enough to get the program cancelled. */
    if (++io.results[2] == 100000) break;
  }
  io.results[3] = bpf_iter_num_next(&iterator) != NULL;
  bpf_iter_num_destroy(&iterator);
  bpf_rcu_read_unlock();
  return XDP_PASS;
}

SEC("xdp")
int machine(struct xdp_md* context) {
  io.results[0] = bpf_ktime_get_ns();
  io.results[1] = bpf_ktime_get_boot_ns();
  io.results[2] = bpf_ktime_get_coarse_ns();
  io.results[3] = bpf_ktime_get_tai_ns();
  io.results[4] = bpf_jiffies64();
  io.results[5] = bpf_get_smp_processor_id();
  io.results[6] = bpf_get_numa_node_id();
  return XDP_PASS;
}

/* Counts how often each bit is set. */
SEC("xdp")
int random_bits(struct xdp_md* context) {
  __u32* counts = (__u32*)io.first;
  __u64 number = ((__u64(*)(void))bpf_get_prandom_u32)();
  for (int bit = 0; bit < 64; bit++) counts[bit] += number >> bit & 1;
  return XDP_PASS;
}
