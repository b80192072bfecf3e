#pragma once

namespace llvm {
class Function;
}  // namespace llvm

namespace xb::jit {

// Where a program reads a word of a map and writes it back changed, the next frame waits for that
// store. AMD's CPUs hand it to a plain load at once, and only cycles later to a load that is part
// of an arithmetic instruction. This keeps the code generator from folding such loads.
void keep_recurrent_loads_apart(llvm::Function& function);

}  // namespace xb::jit
