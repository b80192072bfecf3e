#pragma once

#include "base/result.hpp"

namespace llvm {
class Function;
}  // namespace llvm

namespace xb::jit {

// The verifier judged the bytecode, where much is defined that C leaves open. This makes the IR
// mean the same: on division by zero, long shifts, overflow, misalignment and unset variables. It
// also takes out what only served to steer the BPF back end.
Result<> keep_bpf_semantics(llvm::Function& function);

// Puts kLoopMarker on every cycle.
void mark_loops(llvm::Function& function);

}  // namespace xb::jit
