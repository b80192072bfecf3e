#pragma once

#include <llvm/IR/IRBuilder.h>

#include "jit/decode/instruction.hpp"

// BPF's integer operations, none of which is ever undefined. Operands and results are 64 bits wide.
namespace xb::jit {

llvm::Value* lift_operation(llvm::IRBuilder<>& builder, const Instruction& instruction,
                            llvm::Value* left, llvm::Value* right);
llvm::Value* lift_byte_order(llvm::IRBuilder<>& builder, const Instruction& instruction,
                             llvm::Value* value);
// The operands may also be two pointers, unless the test is BPF_JSET or 32 bits wide.
llvm::Value* lift_condition(llvm::IRBuilder<>& builder, const Instruction& branch,
                            llvm::Value* left, llvm::Value* right);

}  // namespace xb::jit
