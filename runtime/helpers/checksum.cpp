#include "runtime/helpers/checksum.hpp"

#include "runtime/helpers/helpers.hpp"

namespace xb::runtime {

// Each case rounds as the kernel's does, which decides between the two zeros, 0 and 0xffff.
u64 xb_csum_diff(Execution*, const u8* from, u32 from_size, const u8* to, u32 to_size, u32 seed) {
  if (from_size == 0) return checksum::fold(checksum::of(to, to_size, seed));
  if (to_size == 0) return checksum::fold(~checksum::of(from, from_size, ~seed));
  return checksum::fold(
      checksum::subtract(checksum::of(to, to_size, seed), checksum::of(from, from_size)));
}

}  // namespace xb::runtime
