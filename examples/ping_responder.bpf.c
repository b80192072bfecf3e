// Answers IPv4 pings to any address by turning the request around. All else goes to the stack.
#include "packet.h"

SEC("xdp")
int ping_responder(struct xdp_md* ctx) {
  struct packet packet;
  if (!parse_ipv4(ctx, &packet) || packet.ip->protocol != IPPROTO_ICMP) return XDP_PASS;
  if (packet.ip->frag_off & bpf_htons(0x3fff)) return XDP_PASS;
  struct icmp_header* icmp = packet.transport;
  if ((void*)(icmp + 1) > packet.end || icmp->type != ICMP_ECHO_REQUEST) return XDP_PASS;

  // Swapping the addresses leaves the IP checksum as it is.
  swap_macs(packet.ethernet);
  __be32 asker = packet.ip->saddr;
  packet.ip->saddr = packet.ip->daddr;
  packet.ip->daddr = asker;

  __be32 before = *(__be16*)icmp;
  icmp->type = ICMP_ECHO_REPLY;
  replace_in_checksum(&icmp->checksum, before, *(__be16*)icmp);
  return XDP_TX;
}

char LICENSE[] SEC("license") = "Dual MIT/GPL";
