// Stands in for libbpf's header, so that a workload compiles as ordinary C.
#pragma once

#include "bench/native/table.h"

#define SEC(name)
#define __uint(name, value) int(*name)[value]
#define __type(name, value) typeof(value)* name
#define barrier_var(variable) (void)(variable)
#undef __always_inline
#define __always_inline inline __attribute__((always_inline))

// A map's definition is a struct of unused pointers. The first, `type`, is lent to its table.
#define TABLE(map) ((struct table*)(map)->type)
#define SHAPE(map) \
  (struct shape) { sizeof(*(map)->type) / sizeof(int), sizeof(*(map)->key), sizeof(*(map)->value) }

#define bpf_map_lookup_elem(map, at) table_lookup(TABLE(map), SHAPE(map), at)
#define bpf_map_update_elem(map, at, to, flags) table_update(TABLE(map), SHAPE(map), at, to)

INLINE long bpf_xdp_adjust_head(struct xdp_md* ctx, int delta) {
  ctx->data += delta;
  return 0;
}

INLINE long bpf_xdp_adjust_tail(struct xdp_md* ctx, int delta) {
  if (delta > 0) __builtin_memset((void*)(long)ctx->data_end, 0, delta);
  ctx->data_end += delta;
  return 0;
}

INLINE long bpf_xdp_load_bytes(struct xdp_md* ctx, __u32 offset, void* to, __u32 size) {
  if (ctx->data + offset + size > ctx->data_end) return -1;
  __builtin_memcpy(to, (void*)(long)ctx->data + offset, size);
  return 0;
}

INLINE __s64 bpf_csum_diff(const __be32* from, __u32 from_size, const __be32* to, __u32 to_size,
                           __u32 seed) {
  __u64 sum = seed;
  for (__u32 word = 0; word < from_size / 4; ++word) sum += ~from[word];
  for (__u32 word = 0; word < to_size / 4; ++word) sum += to[word];
  sum = (sum & 0xffffffff) + (sum >> 32);
  return (__u32)(sum + (sum >> 32));
}
