#pragma once

namespace llvm {
class Module;
}  // namespace llvm

namespace xb::jit {

// Adds a runtime::BurstFunction around a copy of the optimised program, if that is so small that
// calling it for each frame would show.
void add_burst_loop(llvm::Module& module);

}  // namespace xb::jit
