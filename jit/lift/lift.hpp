#pragma once

#include "jit/decode/program.hpp"
#include "protocol/compile.hpp"

namespace llvm {
class Module;
}  // namespace llvm

namespace xb::jit {

// Adds the program's functions, as LLVM IR, to the module that holds the runtime.
Result<> lift_program(const Program& program, const protocol::CompileJob& job,
                      const protocol::Levers& levers, llvm::Module& module);

}  // namespace xb::jit
