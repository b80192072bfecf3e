#pragma once

#include "runtime/execution.hpp"

namespace xb::runtime {

// A program together with the loop around it. It runs on `count` contexts, at least one, that lie
// `stride` bytes apart, and writes each result to `verdicts`. It stops after a redirect, whose
// target the Execution holds only until the next run, and returns how many it has done.
using BurstFunction = u32 (*)(Execution*, void* first_context, u64 stride, u32 count,
                              u32* verdicts);

}  // namespace xb::runtime
