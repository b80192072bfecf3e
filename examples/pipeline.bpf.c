// Eight checks in a chain of tail calls. The control plane can replace any of them under traffic by
// writing to `stages`. Attach `pipeline`, and pin `stages`: a program array empties when its last
// fd closes.
#include "packet.h"

enum { STAGES = 8 };

int check_version(struct xdp_md*), check_length(struct xdp_md*), check_options(struct xdp_md*);
int check_ttl(struct xdp_md*), check_fragment(struct xdp_md*), check_source(struct xdp_md*);
int check_loop(struct xdp_md*), check_protocol(struct xdp_md*);

struct {
  __uint(type, BPF_MAP_TYPE_PROG_ARRAY);
  __uint(max_entries, STAGES);
  __type(key, __u32);
  __array(values, int(struct xdp_md*));
} stages SEC(".maps") = {
    .values = {check_version, check_length, check_options, check_ttl, check_fragment, check_source,
               check_loop, check_protocol},
};

// What each stage has dropped.
struct {
  __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
  __uint(max_entries, STAGES);
  __type(key, __u32);
  __type(value, __u64);
} dropped SEC(".maps");

static __always_inline int conclude(struct xdp_md* ctx, __u32 stage, bool acceptable) {
  if (acceptable) {
    if (stage + 1 < STAGES) bpf_tail_call(ctx, &stages, stage + 1);
    return XDP_PASS;
  }
  __u64* count = bpf_map_lookup_elem(&dropped, &stage);
  if (count) *count += 1;
  return XDP_DROP;
}

// No pointer survives a tail call, so each stage finds the header again.
#define STAGE(number, name, condition)                     \
  SEC("xdp")                                               \
  int name(struct xdp_md* ctx) {                           \
    struct iphdr* ip = frame_start(ctx) + ETH_HLEN;        \
    if ((void*)(ip + 1) > frame_end(ctx)) return XDP_DROP; \
    return conclude(ctx, number, condition);               \
  }

STAGE(0, check_version, ip->version == 4)
STAGE(1, check_length, bpf_ntohs(ip->tot_len) <= frame_end(ctx) - (void*)ip)
STAGE(2, check_options, ip->ihl == 5)
STAGE(3, check_ttl, ip->ttl > 0)
STAGE(4, check_fragment, !(ip->frag_off & bpf_htons(0x3fff)))
STAGE(5, check_source, bpf_ntohl(ip->saddr) >> 24 != 127)
STAGE(6, check_loop, ip->saddr != ip->daddr)
STAGE(7, check_protocol, ip->protocol == IPPROTO_TCP || ip->protocol == IPPROTO_UDP)

SEC("xdp")
int pipeline(struct xdp_md* ctx) {
  struct ethhdr* ethernet = frame_start(ctx);
  if ((void*)(ethernet + 1) > frame_end(ctx)) return XDP_DROP;
  if (ethernet->h_proto == bpf_htons(ETH_P_IP)) bpf_tail_call(ctx, &stages, 0);
  return XDP_PASS;
}

char LICENSE[] SEC("license") = "Dual MIT/GPL";
