#pragma once

#include "jit/analyse/analysis.hpp"

namespace xb::jit {

// A helper's argument that points at a known number of bytes on some stack. The helper gets a copy
// of them, so that the frame's address stays unknown to it and the frame can live in registers.
struct HelperBuffer {
  u8 argument = 0;  // 1 to 5.
  u32 size = 0;
  bool written = false;
};

std::vector<HelperBuffer> helper_buffers(const Instruction& call, const State& state,
                                         const protocol::CompileJob& job);

}  // namespace xb::jit
