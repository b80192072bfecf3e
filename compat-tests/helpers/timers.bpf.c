#include "compat-tests/helpers/probe.h"

struct entry {
  __u64 fired;
  __u64 rounds_left;
  __u64 key;
  __u64 cpu;
  __u64 fired_at;
  __s64 own_cancel;
  struct bpf_timer timer;
};

struct {
  __uint(type, BPF_MAP_TYPE_HASH);
  __uint(max_entries, 8);
  __type(key, __u32);
  __type(value, struct entry);
} timers SEC(".maps");

static int on_expiry(void* map, __u32* key, struct entry* entry) {
  entry->key = bpf_map_lookup_elem(map, key) == entry ? *key : -1;
  entry->cpu = bpf_get_smp_processor_id();
  entry->fired_at = bpf_ktime_get_ns();
  entry->own_cancel = bpf_timer_cancel(&entry->timer);
  if (entry->rounds_left > 0) {
    entry->rounds_left--;
    bpf_timer_start(&entry->timer, 100000, 0);
  }
  __sync_fetch_and_add(&entry->fired, 1);
  return 0;
}

/* Arguments: which helper, the key, and the helper's own. */
SEC("xdp")
int operate(struct xdp_md* context) {
  __u32 key = io.args[1];
  struct entry* entry = bpf_map_lookup_elem(&timers, &key);
  if (!entry) return XDP_ABORTED;
  switch (io.args[0]) {
    case 0:
      return bpf_timer_init(&entry->timer, &timers, io.args[2]);
    case 1:
      return bpf_timer_set_callback(&entry->timer, on_expiry);
    case 2:
      return bpf_timer_start(&entry->timer, io.args[2], io.args[3]);
    default:
      return bpf_timer_cancel(&entry->timer);
  }
}
