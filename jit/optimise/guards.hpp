#pragma once

namespace llvm {
class Module;
}  // namespace llvm

namespace xb::jit {

// Replaces the lifter's loop markers: loops that may run for long count their rounds, and the
// program then runs where it can be cancelled (see runtime::Guard). With `analyse`, loops that are
// provably short stay as they are.
void place_guards(llvm::Module& module, bool analyse);

// Takes out the filling of the frames that stayed in memory. It was only there so that the
// optimiser never saw an undefined read; machine code has none.
void remove_filler(llvm::Module& module);

}  // namespace xb::jit
