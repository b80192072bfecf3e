// Loops that end only because the program is stopped.

#include "examples/packet.h"

struct {
  __uint(type, BPF_MAP_TYPE_RINGBUF);
  __uint(max_entries, 4096);
} records SEC(".maps");

struct locked {
  struct bpf_spin_lock lock;
  __u32 visits;
};

struct {
  __uint(type, BPF_MAP_TYPE_ARRAY);
  __uint(max_entries, 1);
  __type(key, __u32);
  __type(value, struct locked);
} locks SEC(".maps");

volatile __u32 endless = 1;
volatile __u64 rounds;

static __always_inline void spin(void) {
  while (endless) {
    asm volatile goto("may_goto %l[stopped]" : : : : stopped);
    ++rounds;
  }
stopped:;
}

static long spin_in_callback(__u32 index, void* unused) {
  spin();
  return 1;
}

SEC("xdp")
int in_callback(struct xdp_md* context) {
  bpf_loop(3, spin_in_callback, 0, 0);
  return 5;
}

SEC("xdp")
int holds_record(struct xdp_md* context) {
  void* record = bpf_ringbuf_reserve(&records, 8, 0);
  if (!record) return 1;
  spin();
  bpf_ringbuf_discard(record, 0);
  return 5;
}

SEC("xdp")
int holds_lock(struct xdp_md* context) {
  const __u32 key = 0;
  struct locked* value = bpf_map_lookup_elem(&locks, &key);
  if (!value) return 1;
  bpf_spin_lock(&value->lock);
  ++value->visits;
  spin();
  bpf_spin_unlock(&value->lock);
  return 5;
}

SEC("xdp")
int emits_record(struct xdp_md* context) {
  __u64 word = 0;
  return bpf_ringbuf_output(&records, &word, sizeof(word), 0);
}

char LICENSE[] SEC("license") = "GPL";
