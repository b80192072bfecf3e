#pragma once

#include "jit/emit/target.hpp"

namespace xb::jit {

// The most that the module's size allows without compile time outgrowing it.
protocol::Effort affordable_effort(size_t bpf_instructions, protocol::Effort wanted);

Result<> optimise(llvm::Module& module, const Target& target, const protocol::Levers& levers,
                  protocol::Effort effort);

}  // namespace xb::jit
