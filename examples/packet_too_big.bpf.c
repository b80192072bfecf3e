// Answers an IPv4 packet that is too big, and may not be fragmented, with "fragmentation needed".
// It shows how to resize a frame at both ends.
#include "packet.h"

enum {
  MTU = 576,
  DONT_FRAGMENT = 0x4000,
  FRAGMENTATION_NEEDED = 4,
  QUOTED_BYTES = 68,  // Enough for the longest IP header and the ports.
  ADDED_BYTES = sizeof(struct iphdr) + sizeof(struct icmp_header),
};

struct reply {
  struct iphdr ip;
  struct icmp_header icmp;
  struct iphdr quoted_ip;
  __u8 quoted_rest[QUOTED_BYTES - sizeof(struct iphdr)];
};

static __always_inline int write_reply(struct xdp_md* ctx) {
  struct ethhdr* ethernet = frame_start(ctx);
  struct reply* reply = (void*)(ethernet + 1);
  if ((void*)(reply + 1) > frame_end(ctx)) return XDP_ABORTED;

  __builtin_memcpy(ethernet, (void*)ethernet + ADDED_BYTES, sizeof(*ethernet));
  swap_macs(ethernet);
  reply->ip = (struct iphdr){
      .version = 4,
      .ihl = 5,
      .tot_len = bpf_htons(sizeof(*reply)),
      .ttl = 64,
      .protocol = IPPROTO_ICMP,
      .saddr = reply->quoted_ip.daddr,
      .daddr = reply->quoted_ip.saddr,
  };
  set_ip_checksum(&reply->ip);
  reply->icmp = (struct icmp_header){
      .type = ICMP_UNREACHABLE,
      .code = FRAGMENTATION_NEEDED,
      .sequence_or_mtu = bpf_htons(MTU),
  };
  __u32 sum = bpf_csum_diff(NULL, 0, (__be32*)&reply->icmp, sizeof(reply->icmp) + QUOTED_BYTES, 0);
  reply->icmp.checksum = fold_checksum(sum);
  return XDP_TX;
}

SEC("xdp")
int packet_too_big(struct xdp_md* ctx) {
  struct packet packet;
  if (!parse_ipv4(ctx, &packet) || !(packet.ip->frag_off & bpf_htons(DONT_FRAGMENT))) {
    return XDP_PASS;
  }
  int length = packet.end - (void*)packet.ip;
  if (length <= MTU) return XDP_PASS;

  if (bpf_xdp_adjust_tail(ctx, QUOTED_BYTES - length)) return XDP_ABORTED;
  if (bpf_xdp_adjust_head(ctx, -ADDED_BYTES)) return XDP_ABORTED;
  return write_reply(ctx);
}

char LICENSE[] SEC("license") = "Dual MIT/GPL";
