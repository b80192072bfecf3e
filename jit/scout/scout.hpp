#pragma once

#include "protocol/compile.hpp"

namespace llvm {
class Module;
}

namespace xb::jit {

// Adds protocol::kScoutSymbol to a lifted XDP program that has a large hash map: a copy that runs
// up to its first lookup there, prefetches for it, and changes nothing on the way.
void add_scout(llvm::Module& module, const protocol::CompileJob& job);

}  // namespace xb::jit
