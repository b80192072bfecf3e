#pragma once

#include "base/types.hpp"

namespace xb::jit {

class Analysis;

// The kernel's limit on a frame. Spills around a fastcall may lie a little below it.
constexpr i32 kUsualFrame = 512;
// No offset beyond this is tracked, so dead code cannot make a frame huge.
constexpr i32 kDeepestFrame = 4096;

// A function's stack, in bytes below r10. The top `exposed` bytes may be reached through pointers
// that we cannot follow. The rest is only ever accessed at known offsets, so it can always live in
// registers.
struct FrameLayout {
  u32 size = 0;
  u32 exposed = 0;
};

FrameLayout lay_out_frame(const Analysis& analysis, u32 function);

}  // namespace xb::jit
