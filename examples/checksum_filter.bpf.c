// Drops UDP packets whose checksum is wrong. Fragments and padded frames are left to the stack.
#include "packet.h"

enum { BLOCK = 128, MAX_BLOCKS = 11, MAX_LENGTH = (MAX_BLOCKS + 1) * BLOCK - 1 };

struct cursor {
  void* at;
  void* end;
  __u32 sum;
};

// The verifier wants to know each size, so the sum is taken in pieces of fixed sizes.
static __always_inline bool add_piece(struct cursor* cursor, __u32 size) {
  if (cursor->at + size > cursor->end) return false;
  cursor->sum = bpf_csum_diff(NULL, 0, cursor->at, size, cursor->sum);
  cursor->at += size;
  return true;
}

static __always_inline __u64 sum_to_end(struct cursor cursor) {
  for (int block = 0; block < MAX_BLOCKS && add_piece(&cursor, BLOCK); ++block) {
  }
#pragma unroll
  for (__u32 size = BLOCK / 2; size >= 4; size /= 2) add_piece(&cursor, size);

  __u64 sum = cursor.sum;
  if (cursor.at + 2 <= cursor.end) {
    sum += *(__u16*)cursor.at;
    cursor.at += 2;
  }
  barrier_var(cursor.at);
  if (cursor.at + 1 <= cursor.end) sum += bpf_htons(*(__u8*)cursor.at << 8);
  return sum;
}

SEC("xdp")
int checksum_filter(struct xdp_md* ctx) {
  struct packet packet;
  if (!parse_ipv4(ctx, &packet) || packet.ip->protocol != IPPROTO_UDP) return XDP_PASS;
  if (packet.ip->frag_off & bpf_htons(0x3fff)) return XDP_PASS;
  struct udphdr* udp = packet.transport;
  if ((void*)(udp + 1) > packet.end || udp->check == 0) return XDP_PASS;
  __u32 length = bpf_ntohs(udp->len);
  if (length > MAX_LENGTH || length != packet.end - (void*)udp) return XDP_PASS;

  __u64 sum = (__u64)packet.ip->saddr + packet.ip->daddr + bpf_htons(IPPROTO_UDP) + udp->len;
  sum += sum_to_end((struct cursor){.at = udp, .end = packet.end});
  sum = (sum & 0xffff) + (sum >> 16);
  return fold_checksum(sum) == 0 ? XDP_PASS : XDP_DROP;
}

char LICENSE[] SEC("license") = "Dual MIT/GPL";
