// What the examples share: parsing and checksums.
#pragma once

#include <linux/bpf.h>
#include <linux/if_ether.h>
#include <linux/in.h>
#include <linux/ip.h>
#include <linux/tcp.h>
#include <linux/udp.h>
#include <stdbool.h>
// libbpf's headers need the kernel's types first.
#include <bpf/bpf_endian.h>
#include <bpf/bpf_helpers.h>

// <linux/icmp.h> drags in the C library, which BPF programs do not have.
struct icmp_header {
  __u8 type;
  __u8 code;
  __sum16 checksum;
  __be16 id;
  __be16 sequence_or_mtu;
};

enum { ICMP_ECHO_REPLY = 0, ICMP_UNREACHABLE = 3, ICMP_ECHO_REQUEST = 8 };

// An IPv4 packet whose Ethernet and IP headers lie within the frame.
struct packet {
  struct ethhdr* ethernet;
  struct iphdr* ip;
  void* transport;
  void* end;
};

// In network order, with no padding that could differ between equal keys.
struct flow {
  __be32 source;
  __be32 destination;
  __be16 source_port;
  __be16 destination_port;
  __u32 protocol;
};

static __always_inline void* frame_start(const struct xdp_md* ctx) {
  return (void*)(long)ctx->data;
}

static __always_inline void* frame_end(const struct xdp_md* ctx) {
  return (void*)(long)ctx->data_end;
}

static __always_inline bool parse_ipv4(const struct xdp_md* ctx, struct packet* packet) {
  packet->end = frame_end(ctx);
  packet->ethernet = frame_start(ctx);
  packet->ip = (void*)(packet->ethernet + 1);
  if ((void*)(packet->ip + 1) > packet->end) return false;
  if (packet->ethernet->h_proto != bpf_htons(ETH_P_IP) || packet->ip->ihl < 5) return false;
  packet->transport = (void*)packet->ip + packet->ip->ihl * 4;
  return true;
}

// Fails for all but TCP and UDP, and for fragments that carry no ports.
static __always_inline bool parse_flow(const struct packet* packet, struct flow* flow) {
  const struct iphdr* ip = packet->ip;
  const struct udphdr* ports = packet->transport;  // TCP begins the same way.
  if (ip->protocol != IPPROTO_TCP && ip->protocol != IPPROTO_UDP) return false;
  if (ip->frag_off & bpf_htons(0x1fff)) return false;
  if ((void*)(ports + 1) > packet->end) return false;
  *flow = (struct flow){ip->saddr, ip->daddr, ports->source, ports->dest, ip->protocol};
  return true;
}

static __always_inline void swap_macs(struct ethhdr* ethernet) {
  __u8 source[ETH_ALEN];
  __builtin_memcpy(source, ethernet->h_source, ETH_ALEN);
  __builtin_memcpy(ethernet->h_source, ethernet->h_dest, ETH_ALEN);
  __builtin_memcpy(ethernet->h_dest, source, ETH_ALEN);
}

// Turns a sum from bpf_csum_diff into the field's value.
static __always_inline __sum16 fold_checksum(__u32 sum) {
  sum = (sum & 0xffff) + (sum >> 16);
  return ~(sum + (sum >> 16));
}

// For a header without options.
static __always_inline void set_ip_checksum(struct iphdr* ip) {
  ip->check = 0;
  ip->check = fold_checksum(bpf_csum_diff(NULL, 0, (__be32*)ip, sizeof(*ip), 0));
}

// Mends a checksum after a word that it covers has changed.
static __always_inline void replace_in_checksum(__sum16* checksum, __be32 before, __be32 after) {
  *checksum = fold_checksum(bpf_csum_diff(&before, 4, &after, 4, (__u16) ~*checksum));
}

// Spreads flows evenly. It has no secret, so use it where a sender gains nothing by a collision.
static __always_inline __u32 hash_flow(const struct flow* flow) {
  __u64 hash = ((__u64)flow->source << 32 | flow->destination) * 0x9e3779b97f4a7c15;
  hash ^= (hash >> 32) ^ ((__u32)flow->source_port << 16 | flow->destination_port);
  return hash * 0x9e3779b97f4a7c15 >> 32;
}
