#pragma once

namespace llvm {
class Function;
}  // namespace llvm

namespace xb::jit {

// A CPU stalls on a load that a recent store covers only in part, as when a program sums a header
// that it has just written. This takes such bytes from the stored values, and loads only the rest.
void forward_stores(llvm::Function& function);

}  // namespace xb::jit
