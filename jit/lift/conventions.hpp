#pragma once

#include <llvm/IR/IRBuilder.h>

#include "base/linux_bpf.hpp"
#include "jit/ir.hpp"

// How a program's functions meet the runtime, whether they come from bytecode or from source IR.
// Each takes the Execution as its first argument.
namespace xb::jit {

// What a cancelled program must let go of; see runtime/control_flow/holdings.cpp.
struct Holding {
  u32 helper;
  const char* symbol;
  u8 operand;   // The register that holds it.
  bool before;  // The helper.
};
inline constexpr Holding kHoldings[] = {
    {BPF_FUNC_spin_lock, "xb_guard_hold_lock", 1, false},
    {BPF_FUNC_spin_unlock, "xb_guard_drop_lock", 1, true},
    {BPF_FUNC_ringbuf_reserve, "xb_guard_hold_record", 0, false},
    {BPF_FUNC_ringbuf_submit, "xb_guard_drop_record", 1, true},
    {BPF_FUNC_ringbuf_discard, "xb_guard_drop_record", 1, true},
    {BPF_FUNC_ringbuf_reserve_dynptr, "xb_guard_hold_dynptr", 4, false},
    {BPF_FUNC_ringbuf_submit_dynptr, "xb_guard_drop_dynptr", 1, true},
    {BPF_FUNC_ringbuf_discard_dynptr, "xb_guard_drop_dynptr", 1, true},
};

// Passes the Execution and then the arguments, converted. Missing ones are 0.
llvm::CallInst* call_with_execution(llvm::IRBuilder<>& builder, llvm::FunctionCallee callee,
                                    llvm::ArrayRef<llvm::Value*> arguments);

// Calls the target of bpf_tail_call. It never sees the caller's frame, so this may be a jump.
llvm::CallInst* continue_in_program(llvm::IRBuilder<>& builder, llvm::FunctionType* type,
                                    llvm::Value* code, llvm::Value* context);

// A runtime::Function that calls `body`.
llvm::Function* export_function(llvm::Function& body, llvm::FunctionType* type,
                                const llvm::Twine& name);

bool is_map_parameter(const llvm::Argument& parameter);
void mark_loop(llvm::IRBuilder<>& builder);

// Whether it is the program's own code, and not the runtime's.
inline bool is_lifted(const llvm::Function& function) {
  return !function.isDeclaration() &&
         (name_starts_with(function, "function.") || name_starts_with(function, "xb."));
}

}  // namespace xb::jit
