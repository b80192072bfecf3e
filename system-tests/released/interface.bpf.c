// Touches what compiled code has built in. It returns the sum of what it finds under key 1 in each
// table, and writes that sum to each under key 2.
//
// interface.bpf.o is this file, compiled by clang 19. store/ holds what an earlier release made of
// that, for two possible CPUs, signed by the key of signer.pub. Never make them anew.
#include "examples/packet.h"

struct prefix {
  __u32 length;
  __be32 address;
};
struct locked {
  struct bpf_spin_lock lock;
  __u32 runs;
};

#define TABLE(name, kind, key_type, value_type, flags) \
  struct name {                                        \
    __uint(type, BPF_MAP_TYPE_##kind);                 \
    __uint(max_entries, 5000);                         \
    __uint(map_flags, flags);                          \
    __type(key, key_type);                             \
    __type(value, value_type);                         \
  } name SEC(".maps")

TABLE(array, ARRAY, __u32, __u32, 0);
TABLE(cpu_array, PERCPU_ARRAY, __u32, __u32, 0);
TABLE(hash, HASH, __u32, __u32, 0);
TABLE(cpu_hash, PERCPU_HASH, __u32, __u32, 0);
TABLE(lru, LRU_HASH, __u32, __u32, 0);
TABLE(inner, HASH, __u32, __u32, 0);
TABLE(prefixes, LPM_TRIE, struct prefix, __u32, BPF_F_NO_PREALLOC);
TABLE(locks, ARRAY, __u32, struct locked, 0);

struct {
  __uint(type, BPF_MAP_TYPE_ARRAY_OF_MAPS);
  __uint(max_entries, 1);
  __type(key, __u32);
  __array(values, struct inner);
} outer SEC(".maps") = {.values = {&inner}};

struct {
  __uint(type, BPF_MAP_TYPE_QUEUE);
  __uint(max_entries, 4);
  __type(value, __u32);
} queue SEC(".maps");

struct {
  __uint(type, BPF_MAP_TYPE_RINGBUF);
  __uint(max_entries, 4096);
} ring SEC(".maps");

int finish(struct xdp_md* ctx);
struct {
  __uint(type, BPF_MAP_TYPE_PROG_ARRAY);
  __uint(max_entries, 1);
  __type(key, __u32);
  __array(values, int(struct xdp_md*));
} programs SEC(".maps") = {.values = {finish}};

static __always_inline __u32 found_in(void* map, const void* key) {
  __u32* value = bpf_map_lookup_elem(map, key);
  return value ? *value : 0;
}

SEC("xdp") int finish(struct xdp_md* ctx) {
  __u32 sum = 0, two = 2;
  if (bpf_map_pop_elem(&queue, &sum) || bpf_ringbuf_output(&ring, &sum, sizeof(sum), 0)) return 0;
  if (bpf_xdp_adjust_head(ctx, -4) || bpf_xdp_adjust_tail(ctx, -8)) return 0;
  if (bpf_xdp_store_bytes(ctx, 0, &sum, sizeof(sum))) return 0;
  struct locked* locked = bpf_map_lookup_elem(&locks, &two);
  if (!locked) return 0;
  bpf_spin_lock(&locked->lock);
  locked->runs += 1;
  bpf_spin_unlock(&locked->lock);
  return sum;
}

SEC("xdp") int start(struct xdp_md* ctx) {
  __u32 zero = 0, one = 1, two = 2;
  struct prefix address = {32, bpf_htonl(0x0a010203)};
  void* nested = bpf_map_lookup_elem(&outer, &zero);
  if (!nested) return 0;
  __u32 sum = found_in(&array, &one) + found_in(&cpu_array, &one) + found_in(&hash, &one) +
              found_in(&cpu_hash, &one) + found_in(&lru, &one) + found_in(nested, &one) +
              found_in(&prefixes, &address);
  bpf_map_update_elem(&array, &two, &sum, BPF_ANY);
  bpf_map_update_elem(&hash, &two, &sum, BPF_ANY);
  bpf_map_update_elem(&lru, &two, &sum, BPF_ANY);
  bpf_map_update_elem(nested, &two, &sum, BPF_ANY);
  bpf_map_push_elem(&queue, &sum, 0);
  bpf_tail_call(ctx, &programs, 0);
  return 0;
}

char LICENSE[] SEC("license") = "Dual MIT/GPL";
