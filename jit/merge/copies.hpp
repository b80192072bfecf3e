#pragma once

namespace llvm {
class Module;
}  // namespace llvm

namespace xb::jit {

// The lifter makes accesses to maps volatile, which also keeps them from being merged. This frees
// those that merely copy or clear a block of bytes. Each such run keeps its place among the other
// accesses, and no value that it reads can reach a branch or an address.
void release_copies(llvm::Module& module);

}  // namespace xb::jit
