#pragma once

#include "base/types.hpp"

namespace xb::jit {

class Analysis;

// The newest kernels' limit of 2048 bytes, and the spills around a fastcall, which lie below it.
// No offset beyond this is tracked, so dead code cannot make a frame huge.
constexpr i32 kDeepestFrame = 2048 + 64;

// A function's stack, in bytes below r10. The top `exposed` bytes may be reached through pointers
// that we cannot follow. The rest is only ever accessed at known offsets, so it can always live in
// registers.
struct FrameLayout {
  u32 size = 0;
  u32 exposed = 0;
  u32 used = 0;  // As far as we know. A frame that is wholly exposed is larger than that.
};

FrameLayout lay_out_frame(const Analysis& analysis, u32 function);

}  // namespace xb::jit
