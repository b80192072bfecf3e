// A workload is an example inside a program that can run many times on one frame: it makes the
// frame one of another flow, calls the example, and undoes what that did to the frame's shape.
#pragma once

#include "bench/workloads/state.h"
#include "examples/packet.h"

struct workload_state state;

// Write a field whole. A load that spans two recent stores stalls, as it never does on a frame that
// came from an interface.
struct headers {
  struct ethhdr* ethernet;
  struct iphdr* ip;
  struct udphdr* udp;
};

static __always_inline bool find_headers(const struct xdp_md* ctx, struct headers* headers) {
  headers->ethernet = frame_start(ctx);
  headers->ip = (void*)(headers->ethernet + 1);
  headers->udp = (void*)(headers->ip + 1);
  return (void*)(headers->udp + 1) <= frame_end(ctx);
}

// Gives the body `frame`, and inlines the example, since one program cannot call another.
#define WORKLOAD                                                                            \
  static __always_inline __attribute__((flatten)) int step(struct xdp_md*, struct headers); \
  SEC("xdp") int workload(struct xdp_md* ctx) {                                             \
    struct headers frame;                                                                   \
    if (!find_headers(ctx, &frame)) return XDP_ABORTED;                                     \
    int verdict = step(ctx, frame);                                                         \
    note(verdict);                                                                          \
    return verdict;                                                                         \
  }                                                                                         \
  static __always_inline int step(struct xdp_md* ctx, struct headers frame)

// Makes a result of this run part of what the sides must agree on.
static __always_inline void note(__u32 result) { state.digest = state.digest * 3 + result; }

// At random, so that neither a prefetcher nor a branch predictor can know the next.
static __always_inline __u32 next_flow(void) {
  state.random = state.random * 1664525 + 1013904223;
  return (__u64)state.random * state.flows >> 32;
}

static __always_inline __be32 next_address(void) { return bpf_htonl(ADDRESS_OF_FLOW(next_flow())); }

// Takes off what the example put in front of the IP header, and writes the Ethernet header again.
static __always_inline bool strip(struct xdp_md* ctx, int bytes, const struct ethhdr* original) {
  struct headers added;
  if (!find_headers(ctx, &added)) return false;
  note(added.ip->check + added.udp->dest);
  if (bpf_xdp_adjust_head(ctx, bytes)) return false;
  struct ethhdr* ethernet = frame_start(ctx);
  if ((void*)(ethernet + 1) > frame_end(ctx)) return false;
  *ethernet = *original;
  return true;
}
