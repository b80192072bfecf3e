#pragma once

namespace llvm {
class Function;
}

// What LLVM cannot know of the runtime::Execution that is a function's first argument.
namespace xb::jit {

// Its CPU and its table of objects never change.
void read_constant_fields_once(llvm::Function& function);
// Nobody reads what the loop over a burst leaves in the fields that describe one run, so they can
// be its own variables, unless it hands the Execution to a function.
void make_run_fields_local(llvm::Function& loop);

}  // namespace xb::jit
