// Programs that write one record for each run, as the test's `order` says.
#include "compat-tests/streams/order.h"
#include "examples/packet.h"

struct {
  __uint(type, BPF_MAP_TYPE_RINGBUF);
  __uint(max_entries, RING_SIZE);
} ring SEC(".maps");

struct {
  __uint(type, BPF_MAP_TYPE_PERF_EVENT_ARRAY);
  __uint(key_size, 4);
  __uint(value_size, 4);
} events SEC(".maps");

struct order order;
__s64 result;
__u64 sequence;

static __always_inline __u64 ordered_size(void) {
  __u64 size = order.size;
  barrier_var(size);
  return size > sizeof order.data ? sizeof order.data : size;
}

SEC("xdp") int output(struct xdp_md* context) {
  result = bpf_ringbuf_output(&ring, order.data, ordered_size(), order.flags);
  return XDP_PASS;
}

SEC("xdp") int reserve(struct xdp_md* context) {
  __u64* record = bpf_ringbuf_reserve(&ring, 3 * sizeof *record, 0);
  if (!record) {
    result = 0;
    return XDP_DROP;
  }
  record[0] = record[1] = record[2] = __sync_fetch_and_add(&sequence, 1);
  if (order.discard) {
    bpf_ringbuf_discard(record, order.flags);
  } else {
    bpf_ringbuf_submit(record, order.flags);
  }
  result = 1;
  return XDP_PASS;
}

// Commits two records in the opposite order to their reservation.
SEC("xdp") int reserve_two(struct xdp_md* context) {
  __u8* first = bpf_ringbuf_reserve(&ring, 1, 0);
  if (!first) return XDP_DROP;
  __u8* second = bpf_ringbuf_reserve(&ring, 1, 0);
  if (second) {
    *second = 2;
    bpf_ringbuf_submit(second, 0);
  }
  *first = 1;
  bpf_ringbuf_submit(first, 0);
  return XDP_PASS;
}

SEC("xdp") int reserve_dynptr(struct xdp_md* context) {
  struct bpf_dynptr record;
  result = bpf_ringbuf_reserve_dynptr(&ring, order.size, order.flags, &record);
  bpf_dynptr_write(&record, 0, order.data, ordered_size(), 0);
  if (order.discard) {
    bpf_ringbuf_discard_dynptr(&record, 0);
  } else {
    bpf_ringbuf_submit_dynptr(&record, 0);
  }
  return XDP_PASS;
}

SEC("xdp") int query(struct xdp_md* context) {
  result = bpf_ringbuf_query(&ring, order.flags);
  return XDP_PASS;
}

SEC("xdp.frags") int sample(struct xdp_md* context) {
  result = bpf_perf_event_output(context, &events, order.flags, order.data, ordered_size());
  return XDP_PASS;
}

char LICENSE[] SEC("license") = "GPL";
