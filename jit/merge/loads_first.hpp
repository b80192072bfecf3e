#pragma once

namespace llvm {
class Function;
}

namespace xb::jit {

// Moves stores behind nearby loads from the same object. A load that follows a store to the bytes
// beside its own may have to wait for it.
void put_loads_first(llvm::Function& function);

}  // namespace xb::jit
