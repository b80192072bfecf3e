#pragma once

#include "protocol/compile.hpp"

namespace llvm {
class Module;
}

namespace xb::jit {

// Adds a runtime::ScoutFunction to a lifted XDP program, if that has lookups which may miss the
// cache and can be reached without any effect.
void add_scout(llvm::Module& module, const protocol::CompileJob& job);
// LLVM keeps a load from a map even if only a store that the scout skips had a use for it.
void drop_unused_loads_of_scout(llvm::Module& module);

}  // namespace xb::jit
