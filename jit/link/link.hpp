#pragma once

#include "protocol/compile.hpp"

namespace llvm {
class Function;
class Module;
}  // namespace llvm

namespace xb::jit {

// Reads the body of a runtime function, unless that has been done.
Result<> materialise(llvm::Function& function);

// Leaves the module with the lifted program and the parts of the runtime that it reaches. The
// calls that the lifter marked `alwaysinline` are inlined here, before any optimisation, so that
// the cases of other map types are never even copied.
Result<> link_with_runtime(llvm::Module& module, bool inline_helpers);

}  // namespace xb::jit
