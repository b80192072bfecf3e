#include "compat-tests/traffic/traffic.h"

#include "examples/packet.h"

struct plan plan;
struct sighting at_ingress, at_entry;
__u32 entry_verdict = XDP_PASS;
__u32 queues_seen;

#define REDIRECT_MAP(name, map_type) \
  struct {                           \
    __uint(type, map_type);          \
    __uint(key_size, 4);             \
    __uint(value_size, 8);           \
    __uint(max_entries, 64);         \
  } name SEC(".maps")

REDIRECT_MAP(devices, BPF_MAP_TYPE_DEVMAP);
REDIRECT_MAP(hashed_devices, BPF_MAP_TYPE_DEVMAP_HASH);

struct {
  __uint(type, BPF_MAP_TYPE_CPUMAP);
  __uint(key_size, 4);
  __uint(value_size, 8);
  __uint(max_entries, 2);
} cpus SEC(".maps");

struct __attribute__((packed)) test_header {
  struct ethhdr ethernet;
  __u8 order;
  __u8 stamp;
};

static __always_inline void note(struct xdp_md* ctx, struct sighting* sighting) {
  sighting->ingress_ifindex = ctx->ingress_ifindex;
  sighting->rx_queue_index = ctx->rx_queue_index;
  sighting->cpu = bpf_get_smp_processor_id();
  sighting->size = bpf_xdp_get_buff_len(ctx);
  sighting->is_linear = sighting->size == frame_end(ctx) - frame_start(ctx);
  __sync_fetch_and_add(&sighting->runs, 1);
}

static __always_inline int follow_plan(struct xdp_md* ctx) {
  struct test_header header;
  if (bpf_xdp_load_bytes(ctx, 0, &header, sizeof(header))) return XDP_DROP;
  if (header.ethernet.h_proto != bpf_htons(0x88b5) || header.order == ORDER_WITNESS)
    return XDP_PASS;
  note(ctx, &at_ingress);
  if (plan.head && (bpf_xdp_adjust_head(ctx, plan.head) ||
                    bpf_xdp_store_bytes(ctx, 0, &header, sizeof(header)))) {
    return XDP_ABORTED;
  }
  if (plan.tail && bpf_xdp_adjust_tail(ctx, plan.tail)) return XDP_ABORTED;

  if (header.order == ORDER_REDIRECT) return bpf_redirect(plan.target, 0);
  if (header.order == ORDER_DEVMAP) return bpf_redirect_map(&devices, plan.target, plan.flags);
  if (header.order == ORDER_CPUMAP) return bpf_redirect_map(&cpus, plan.target, plan.flags);
  if (header.order != ORDER_DEVMAP_HASH) return plan.verdict;
  return bpf_redirect_map(&hashed_devices, plan.target, plan.flags);
}

SEC("xdp") int obey(struct xdp_md* ctx) { return follow_plan(ctx); }

// A map serves programs of one kind only, so this one has no redirect maps.
SEC("xdp.frags") int obey_with_frags(struct xdp_md* ctx) {
  note(ctx, &at_ingress);
  if (plan.tail && bpf_xdp_adjust_tail(ctx, plan.tail)) return XDP_ABORTED;
  return plan.verdict == XDP_REDIRECT ? bpf_redirect(plan.target, 0) : plan.verdict;
}

static __always_inline int stamp(struct xdp_md* ctx, __u8 value) {
  struct test_header* header = frame_start(ctx);
  if ((void*)(header + 1) > frame_end(ctx)) return XDP_ABORTED;
  header->stamp += value;
  note(ctx, &at_entry);
  return entry_verdict == XDP_REDIRECT ? bpf_redirect(plan.verdict, 0) : entry_verdict;
}

SEC("xdp/devmap") int on_device(struct xdp_md* ctx) {
  at_entry.egress_ifindex = ctx->egress_ifindex;
  return stamp(ctx, ctx->egress_ifindex);
}

SEC("xdp/cpumap") int on_cpu(struct xdp_md* ctx) { return stamp(ctx, 100); }

SEC("xdp") int note_queue(struct xdp_md* ctx) {
  __sync_fetch_and_or(&queues_seen, 1 << (ctx->rx_queue_index & 31));
  return XDP_PASS;
}

// Sends UDP for port 7 to port `plan.target`, with no care for the checksum.
SEC("xdp") int change_port(struct xdp_md* ctx) {
  struct packet packet;
  if (!parse_ipv4(ctx, &packet) || packet.ip->protocol != IPPROTO_UDP) return XDP_PASS;
  struct udphdr* udp = packet.transport;
  if ((void*)(udp + 1) <= packet.end && udp->dest == bpf_htons(7))
    udp->dest = bpf_htons(plan.target);
  return XDP_PASS;
}

char LICENSE[] SEC("license") = "GPL";
