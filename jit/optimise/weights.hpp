#pragma once

namespace llvm {
class Module;
}

namespace xb::jit {

// Bytecode has lost its branch hints. Left to itself LLVM gives each check even odds, and so takes
// the path that passes them all for cold: it scatters that path and spills registers on it. This
// makes early exits and failed lookups unlikely.
void weigh_branches(llvm::Module& module);

}  // namespace xb::jit
