#pragma once

#include <cerrno>

#include "runtime/maps/hashing.hpp"
#include "runtime/maps/map.hpp"

// Bloom filters, with as many bits and probes as the kernel's.
namespace xb::runtime::bloom {

XB_INLINE u32 probes(const MapShape& shape) { return shape.extra != 0 ? shape.extra : 5; }

XB_INLINE u64 bit_count(const MapShape& shape) {
  // 7/5 is about 1 / ln 2, which gives the fewest false positives.
  const u64 wanted = u64{shape.max_entries} * probes(shape) / 5 * 7;
  if (wanted <= 64) return 64;
  return wanted > u64{1} << 31 ? u64{1} << 32 : u64{2} << (63 - __builtin_clzll(wanted - 1));
}

XB_INLINE u64 size(const MapShape& shape) { return bit_count(shape) / 8; }

// Calls `visit(word, bit)` for each of the value's bits.
template <typename Visit>
XB_INLINE void for_each_bit(const Map& map, const void* value, Visit visit) {
  constexpr u64 kNextProbe = 0xd1342543de82ef95;
  u64 hash = hash_bytes(value, map.shape.value_size, map.seed);
  for (u32 probe = 0; probe < probes(map.shape); ++probe, hash = hash * kNextProbe + 1) {
    const u64 index = (hash >> 32) * bit_count(map.shape) >> 32;
    visit(at<u64>(map.memory, 0)[index / 64], u64{1} << index % 64);
  }
}

XB_INLINE int push(const Map& map, const void* value, u64 flags) {
  if (flags != BPF_ANY) return -EINVAL;
  for_each_bit(map, value, [](u64& word, u64 bit) {
    if ((load(word) & bit) == 0) __atomic_fetch_or(&word, bit, __ATOMIC_SEQ_CST);
  });
  return 0;
}

XB_INLINE int peek(const Map& map, const void* value) {
  u64 missing = 0;
  for_each_bit(map, value, [&missing](u64& word, u64 bit) { missing |= bit & ~load(word); });
  return missing == 0 ? 0 : -ENOENT;
}

}  // namespace xb::runtime::bloom
