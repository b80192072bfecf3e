#pragma once

#include <cstring>

#include "base/types.hpp"
#include "runtime/inline.hpp"

// Ones' complement sums of bytes as they lie in memory. A sum is 0 only if all its terms are.
namespace xb::runtime::checksum {

XB_INLINE u32 add(u32 first, u32 second) {
  const u32 sum = first + second;
  return sum + (sum < second ? 1 : 0);
}

XB_INLINE u32 subtract(u32 sum, u32 term) { return add(sum, ~term); }

// Adding a value to itself rotated leaves the halves' sum, with its carry, in the upper half.
XB_INLINE u32 fold_to_32(u64 sum) { return (sum + (sum << 32 | sum >> 32)) >> 32; }
XB_INLINE u16 fold(u32 sum) { return (sum + (sum << 16 | sum >> 16)) >> 16; }

template <typename Word>
XB_INLINE Word word_at(const u8* bytes) {
  Word word;
  std::memcpy(&word, bytes, sizeof(word));
  return word;
}

constexpr u32 kBlockSize = 64;

// Sums the 32-bit halves of each 64-bit lane apart, so that no carry is lost. `whole` overflows,
// but with the upper halves known it still yields the lower ones.
XB_INLINE u64 sum_blocks(const u8* bytes, u32 blocks) {
  using Lanes = u64 __attribute__((vector_size(kBlockSize)));
  Lanes whole{};
  Lanes upper{};
#pragma clang loop unroll(disable)
  for (u32 i = 0; i < blocks; ++i) {
    Lanes block;
    std::memcpy(&block, bytes + u64{i} * kBlockSize, kBlockSize);
    whole += block;
    upper += block >> 32;
  }
  const Lanes sums = whole - (upper << 32) + upper;
  return sums[0] + sums[1] + sums[2] + sums[3] + sums[4] + sums[5] + sums[6] + sums[7];
}

// 32 bits at a time: wider loads would stall on the header fields that the program just wrote.
template <u32 kSize>
XB_INLINE u64 sum_words(const u8* bytes) {
  if constexpr (kSize == sizeof(u32)) {
    return word_at<u32>(bytes);
  } else {
    return sum_words<kSize / 2>(bytes) + sum_words<kSize / 2>(bytes + kSize / 2);
  }
}

// The kernel's csum_partial(). It has no loop for a header, so a known size leaves bare adds.
XB_INLINE u32 of(const u8* bytes, u32 size, u32 seed = 0) {
  u64 sum = seed;
  if (size >= 2 * kBlockSize) {
    sum += sum_blocks(bytes, size / kBlockSize);
  } else if (size >= kBlockSize) {
    sum += sum_words<kBlockSize>(bytes);
  }
  const auto after_all_of = [&](u32 unit) { return bytes + (size & ~(unit - 1)); };
  if ((size & 32) != 0) sum += sum_words<32>(after_all_of(64));
  if ((size & 16) != 0) sum += sum_words<16>(after_all_of(32));
  if ((size & 8) != 0) sum += sum_words<8>(after_all_of(16));
  if ((size & 4) != 0) sum += sum_words<4>(after_all_of(8));
  if ((size & 2) != 0) sum += word_at<u16>(after_all_of(4));
  if ((size & 1) != 0) sum += u64{*after_all_of(2)} << (size & 2) * 8;
  return fold_to_32(sum);
}

}  // namespace xb::runtime::checksum
