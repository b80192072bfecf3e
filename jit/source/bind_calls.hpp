#pragma once

#include <llvm/ADT/MapVector.h>

#include "jit/lift/symbols.hpp"

namespace xb::jit {

// From each function of the source to the one that has its body now.
using MovedFunctions = llvm::MapVector<llvm::Function*, llvm::Function*>;

struct Callees {
  const MovedFunctions& functions;
  Symbols& symbols;
  runtime::Context context;
  bool may_be_cancelled;
};

// Turns a moved function's calls of helpers, kfuncs and its fellows into calls that pass the
// Execution on. Of inline assembly it knows barriers and libbpf's static tail call.
Result<> bind_calls(llvm::Function& function, const Callees& callees);

}  // namespace xb::jit
