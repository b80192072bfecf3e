#pragma once

namespace llvm {
class Function;
}  // namespace llvm

namespace xb::jit {

// Clang copies an unaligned field, such as a MAC address, in bytes, and in any order. This joins
// neighbouring stores, and the loads that feed them, into words.
void gather_stores(llvm::Function& function);

}  // namespace xb::jit
