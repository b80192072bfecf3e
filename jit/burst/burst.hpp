#pragma once

namespace llvm {
class Function;
class Module;
}  // namespace llvm

namespace xb::jit {

// Exports the runtime's loop over a burst, so that linking keeps it.
void keep_burst_loop(llvm::Module& module);
// Builds the optimised program into that loop, and gives the loop. For a program so large that a
// call for each frame would not show, it drops the loop and gives null.
llvm::Function* finish_burst_loop(llvm::Module& module);

}  // namespace xb::jit
