#pragma once

namespace llvm {
class Module;
}  // namespace llvm

namespace xb::jit {

// Adds a runtime::RepeatFunction around a copy of the optimised program, if that is so small that
// calling it for each frame would show.
void add_repeat_loop(llvm::Module& module);

}  // namespace xb::jit
