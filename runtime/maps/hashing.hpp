#pragma once

#include "runtime/maps/shared.hpp"

namespace xb::runtime {

XB_INLINE u64 folded_product(u64 left, u64 right) {
  const unsigned __int128 product = static_cast<unsigned __int128>(left) * right;
  return static_cast<u64>(product) ^ static_cast<u64>(product >> 64);
}

// One multiplication for 16 bytes. Both factors hide behind the seed, so that who does not know it
// can neither zero a product nor make two keys agree. The upper bits are the best.
XB_INLINE u64 hash_bytes(const void* bytes, u32 size, u64 seed) {
  constexpr u64 kGoldenRatio = 0x9e3779b97f4a7c15;
  constexpr u64 kRootOfTwo = 0x6a09e667f3bcc909;
  u64 state = seed ^ kRootOfTwo;
  const u64 mask = state * kGoldenRatio;
  u64 offset = 0;
  for (; offset + 2 * kWord <= size; offset += 2 * kWord) {
    state = folded_product(read_unaligned<u64>(bytes, offset) ^ mask,
                           read_unaligned<u64>(bytes, offset + kWord) ^ state);
  }
  if ((size & kWord) != 0) {
    state = folded_product(read_unaligned<u64>(bytes, offset) ^ mask, tail_of(bytes, size) ^ state);
  } else if (offset < size) {
    state = folded_product(tail_of(bytes, size) ^ mask, state);
  }
  return state * kGoldenRatio;
}

}  // namespace xb::runtime
