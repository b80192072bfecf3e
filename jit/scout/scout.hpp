#pragma once

#include "protocol/compile.hpp"

namespace llvm {
class Module;
}

namespace xb::jit {

// Adds one or two runtime::ScoutFunctions to a lifted XDP program, if that has lookups which may
// miss the cache and can be reached without any effect.
void add_scouts(llvm::Module& module, const protocol::CompileJob& job);
// LLVM keeps each load from a map. This frees those of a guessed value, and those that only a
// skipped store had a use for.
void release_loads_of_scouts(llvm::Module& module);

}  // namespace xb::jit
