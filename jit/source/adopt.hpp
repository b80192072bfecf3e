#pragma once

#include "jit/decode/program.hpp"
#include "protocol/compile.hpp"

namespace llvm {
class Module;
}  // namespace llvm

namespace xb::jit {

// In place of lift_program(): moves the functions of the job's source IR into the module that holds
// the runtime. `program` is the same job's bytecode. EOPNOTSUPP for IR that only BPF can run.
Result<> adopt_source(const Program& program, const protocol::CompileJob& job,
                      const protocol::Levers& levers, llvm::Module& module);

}  // namespace xb::jit
