#include "examples/packet.h"

#define CHURNED_KEYS 8

struct {
  __uint(type, BPF_MAP_TYPE_ARRAY);
  __uint(max_entries, 4);
  __type(key, __u32);
  __type(value, __u64);
} row SEC(".maps");

struct {
  __uint(type, BPF_MAP_TYPE_HASH);
  __uint(max_entries, 64);
  __type(key, __u32);
  __type(value, __u64);
} table SEC(".maps");

struct guarded {
  __u32 before;
  struct bpf_spin_lock lock;
  __u32 after[15];
};

struct {
  __uint(type, BPF_MAP_TYPE_ARRAY);
  __uint(max_entries, 1);
  __type(key, __u32);
  __type(value, struct guarded);
} guarded SEC(".maps");

__u32 visit_limit;
__u64 visit_flags;
__s64 visit_results[3];

struct visit {
  __u32 count;
  __s64 sum;
};

static long add_element(void* map, const __u32* key, const __u64* value, struct visit* visit) {
  visit->sum += *key + *value;
  if (*key % 2 == 1) bpf_map_delete_elem(map, key);
  return ++visit->count >= visit_limit;
}

SEC("xdp")
int sum_elements(struct xdp_md* ctx) {
  struct visit visit = {};
  visit_results[0] = bpf_for_each_map_elem(&row, add_element, &visit, visit_flags);
  visit_results[1] = bpf_for_each_map_elem(&table, add_element, &visit, visit_flags);
  visit_results[2] = visit.sum;
  return XDP_PASS;
}

__u64 churned_rounds;
__u64 torn_values;

// Every value that anyone writes has equal halves.
SEC("xdp")
int churn(struct xdp_md* ctx) {
  const __u32 round = bpf_get_prandom_u32();
  const __u32 key = round % CHURNED_KEYS;
  const volatile __u64* found = bpf_map_lookup_elem(&table, &key);
  const __u64 seen = found ? *found : 0;
  if (seen >> 32 != (__u32)seen) torn_values++;
  const __u64 value = (__u64)round << 32 | round;
  bpf_map_update_elem(&table, &key, &value, BPF_ANY);
  churned_rounds++;
  return XDP_PASS;
}

SEC("xdp")
int count_under_lock(struct xdp_md* ctx) {
  const __u32 key = 0;
  struct guarded* value = bpf_map_lookup_elem(&guarded, &key);
  if (!value) return XDP_ABORTED;
  bpf_spin_lock(&value->lock);
  value->before++;
  value->after[14]++;
  bpf_spin_unlock(&value->lock);
  return XDP_PASS;
}

char LICENSE[] SEC("license") = "GPL";
