#include "runtime/helpers/helpers.hpp"

namespace xb::runtime {

// Gives -1, 0 or 1, as the kernel's does and the C library's need not.
i64 xb_strncmp(Execution*, const u8* text, u32 size, const u8* constant) {
  for (u32 i = 0; i < size; ++i) {
    const u8 have = text[i];
    const u8 want = constant[i];
    if (have != want) return have < want ? -1 : 1;
    if (want == 0) break;
  }
  return 0;
}

}  // namespace xb::runtime
