#pragma once

namespace llvm {
class Function;
}

namespace xb::jit {

// Makes the addresses, seeds and ids of maps immediate operands, which the loader fills in. Read
// from a table instead, each would delay an address by a load; and a CPU that is told not to guess
// whether accesses overlap holds back every load behind a store whose address is late.
void use_immediate_relocations(llvm::Function& function);

}  // namespace xb::jit
