#pragma once

#include "jit/analyse/cycles.hpp"
#include "jit/analyse/helper_buffers.hpp"
#include "jit/lift/storage.hpp"
#include "jit/lift/symbols.hpp"

namespace xb::jit {

// What the functions of one program share while they are lifted.
struct LiftedProgram {
  const Analysis& analysis;
  Cycles cycles;
  bool may_be_cancelled = cycles.any();
  const protocol::Levers& levers;
  Symbols& symbols;
  // Each takes the Execution and r1 to r5, typed as the analysis says. Null if nothing reaches it.
  std::vector<llvm::Function*> functions;
  // The runtime::Function that stands for a function whose address is taken.
  std::vector<llvm::Function*> callbacks;
};

// Fills in the body of one function. function_lifter.cpp has the control flow and the arithmetic,
// memory.cpp the loads and stores, and calls.cpp all that leaves the function.
class FunctionLifter {
 public:
  FunctionLifter(LiftedProgram& lifted, u32 function);
  Result<> lift();

 private:
  struct Access {
    llvm::Value* address = nullptr;
    llvm::Align alignment;
    llvm::MDNode* alias_tag = nullptr;
  };

  void lift_prologue();
  Result<> lift_block(u32 block);
  Result<> lift_instruction(const Instruction& instruction);
  void lift_terminator(const Instruction& last, u32 block);
  llvm::Value* arithmetic(const Instruction& instruction);
  llvm::Value* condition(const Instruction& branch);
  llvm::Value* operand(const Instruction& instruction);
  [[nodiscard]] bool is_scalar_operand(const Instruction& instruction) const;
  llvm::BasicBlock* new_block(const llvm::Twine& name);
  // Returns `result` if `condition` holds. `result` is only lifted on that path.
  void return_if(llvm::Value* condition, llvm::function_ref<llvm::Value*()> result);
  void trap();

  Result<> lift_access(const Instruction& instruction);
  void lift_load(const Instruction& load);
  void lift_store(const Instruction& store);
  void lift_atomic(const Instruction& atomic);
  Access access(const Instruction& instruction, u8 base, llvm::Type* type);
  llvm::MDNode* alias_tag(const Fact& address);

  void divert_to_extension(u32 nth);
  Result<> lift_helper_call(const Instruction& call);
  Result<llvm::CallInst*> call_helper(const Instruction& call, std::vector<llvm::Value*> arguments);
  llvm::Value* copy_buffer(const HelperBuffer& buffer);
  void release_buffer(const HelperBuffer& buffer, llvm::Value* copy);
  void lift_tail_call(const Instruction& call);
  void lift_packet_load(const Instruction& load);
  void lift_function_call(const Instruction& call);
  void track_holdings(const Instruction& call, llvm::ArrayRef<llvm::Value*> arguments, bool before);
  // Puts the Execution first, and converts the rest. Missing arguments are 0, spare ones dropped.
  llvm::CallInst* call_with(llvm::FunctionCallee callee, llvm::ArrayRef<llvm::Value*> arguments);
  std::vector<llvm::Value*> argument_registers();

  LiftedProgram& lifted_;
  const Analysis& analysis_;
  const Program& program_;
  u32 index_;
  llvm::Function& function_;
  llvm::IRBuilder<> builder_;
  State state_;  // Before the instruction that is being lifted.
  Registers registers_;
  Frame frame_;
  std::map<u32, llvm::BasicBlock*> blocks_;
};

}  // namespace xb::jit
