// A layer 4 balancer in the manner of Katran. A flow to a virtual service gets a backend from a
// consistent-hash ring, keeps it through a table of recent flows, and is sent there inside IP-in-IP
// by way of the router that it came from.
#include "packet.h"

enum { MAX_SERVICES = 16, MAX_BACKENDS = 4096, RING_SIZE = 65537 };

struct service {
  __be32 address;
  __be16 port;
  __u16 protocol;
};

struct totals {
  __u64 packets;
  __u64 bytes;
};

// Gives each service its number.
struct {
  __uint(type, BPF_MAP_TYPE_HASH);
  __uint(max_entries, MAX_SERVICES);
  __type(key, struct service);
  __type(value, __u32);
} services SEC(".maps");

// One ring of backend numbers after another, in the services' order.
struct {
  __uint(type, BPF_MAP_TYPE_ARRAY);
  __uint(max_entries, MAX_SERVICES* RING_SIZE);
  __type(key, __u32);
  __type(value, __u32);
} rings SEC(".maps");

struct {
  __uint(type, BPF_MAP_TYPE_ARRAY);
  __uint(max_entries, MAX_BACKENDS);
  __type(key, __u32);
  __type(value, __be32);
} backends SEC(".maps");

// The backend number of each recent flow.
struct {
  __uint(type, BPF_MAP_TYPE_LRU_HASH);
  __uint(max_entries, 65536);
  __type(key, struct flow);
  __type(value, __u32);
} connections SEC(".maps");

struct {
  __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
  __uint(max_entries, MAX_SERVICES);
  __type(key, __u32);
  __type(value, struct totals);
} traffic SEC(".maps");

static __always_inline __be32* choose_backend(const struct flow* flow, __u32 service) {
  __u32* backend = bpf_map_lookup_elem(&connections, flow);
  if (!backend) {
    __u32 position = service * RING_SIZE + hash_flow(flow) % RING_SIZE;
    backend = bpf_map_lookup_elem(&rings, &position);
    if (!backend) return NULL;
    bpf_map_update_elem(&connections, flow, backend, BPF_ANY);
  }
  return bpf_map_lookup_elem(&backends, backend);
}

static __always_inline int encapsulate(struct xdp_md* ctx, const struct flow* flow,
                                       __be32 backend) {
  if (bpf_xdp_adjust_head(ctx, -(int)sizeof(struct iphdr))) return XDP_DROP;
  struct ethhdr* ethernet = frame_start(ctx);
  struct iphdr* outer = (void*)(ethernet + 1);
  struct iphdr* inner = outer + 1;
  if ((void*)(inner + 1) > frame_end(ctx)) return XDP_ABORTED;

  __builtin_memcpy(ethernet, (void*)ethernet + sizeof(*outer), sizeof(*ethernet));
  swap_macs(ethernet);
  *outer = (struct iphdr){
      .version = 4,
      .ihl = 5,
      .tot_len = bpf_htons(bpf_ntohs(inner->tot_len) + sizeof(*outer)),
      .ttl = 64,
      .protocol = IPPROTO_IPIP,
      // From 172.16.0.0/16 by flow, so that the backend's receive queues share the load.
      .saddr = bpf_htonl(0xac100000 | flow->source_port),
      .daddr = backend,
  };
  set_ip_checksum(outer);
  return XDP_TX;
}

SEC("xdp")
int balancer(struct xdp_md* ctx) {
  struct packet packet;
  struct flow flow;
  if (!parse_ipv4(ctx, &packet) || !parse_flow(&packet, &flow)) return XDP_PASS;

  struct service wanted = {flow.destination, flow.destination_port, flow.protocol};
  __u32* service = bpf_map_lookup_elem(&services, &wanted);
  if (!service) return XDP_PASS;
  __be32* backend = choose_backend(&flow, *service);
  if (!backend || *backend == 0) return XDP_DROP;

  struct totals* totals = bpf_map_lookup_elem(&traffic, service);
  if (totals) {
    totals->packets += 1;
    totals->bytes += bpf_ntohs(packet.ip->tot_len);
  }
  return encapsulate(ctx, &flow, *backend);
}

char LICENSE[] SEC("license") = "Dual MIT/GPL";
