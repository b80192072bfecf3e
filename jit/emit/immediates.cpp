#include "jit/emit/immediates.hpp"

#include <llvm/IR/Constants.h>
#include <llvm/IR/GlobalVariable.h>
#include <llvm/IR/InlineAsm.h>
#include <llvm/IR/Instructions.h>

#include "jit/ir.hpp"
#include "protocol/native_object.hpp"

namespace xb::jit {
namespace {

bool is_relocation(const llvm::Value* value) {
  const auto* global = llvm::dyn_cast<llvm::GlobalVariable>(value);
  return global != nullptr && global->isDeclaration() && name_starts_with(*global, "xb.");
}

bool holds_relocation(const llvm::Value* value) {
  const auto* expression = llvm::dyn_cast<llvm::ConstantExpr>(value);
  return expression != nullptr ? llvm::any_of(expression->operand_values(), holds_relocation)
                               : is_relocation(value);
}

bool is_product(const llvm::Value* value) {
  const auto* expression = llvm::dyn_cast<llvm::ConstantExpr>(value);
  return expression != nullptr && expression->getOpcode() == llvm::Instruction::Mul;
}

// Computes constants anew in each block, which keeps them from taking a register for long.
class BlockRewriter {
 public:
  void rewrite(llvm::Use& use, llvm::Instruction& before) {
    if (!holds_relocation(use)) return;
    if (!made_.count(use)) {
      llvm::Instruction* made = make(llvm::cast<llvm::Constant>(*use), before);
      made_[use] = made;
    }
    use = made_[use];
  }

 private:
  llvm::Instruction* make(llvm::Constant& value, llvm::Instruction& before) {
    if (auto* expression = llvm::dyn_cast<llvm::ConstantExpr>(&value)) {
      llvm::Instruction* made = expression->getAsInstruction();
      made->insertBefore(&before);
      for (llvm::Use& operand : made->operands()) rewrite(operand, *made);
      return made;
    }
    // LLVM has no other way to ask for R_X86_64_64 in position-independent code.
    auto* move = llvm::InlineAsm::get(llvm::FunctionType::get(value.getType(), false),
                                      "movabsq $$" + value.getName().str() + ", $0", "=r", false);
    llvm::CallInst* made = llvm::CallInst::Create(move, "", &before);
    made->setDoesNotAccessMemory();
    return made;
  }

  llvm::DenseMap<llvm::Value*, llvm::Value*> made_;
};

}  // namespace

void use_immediate_relocations(llvm::Function& function) {
  // What a hash derives from its seed takes several instructions, which a loop must not repeat.
  const bool is_loop = function.getName() != protocol::kEntrySymbol &&
                       name_starts_with(function, "xb.") &&
                       !protocol::callback_index(function.getName());
  BlockRewriter once;
  llvm::BasicBlock& entry = function.getEntryBlock();
  for (llvm::BasicBlock& block : function) {
    BlockRewriter rewriter;
    for (llvm::Instruction& instruction : block) {
      if (llvm::isa<llvm::PHINode>(instruction)) continue;
      for (llvm::Use& operand : instruction.operands()) {
        if (is_loop && &block != &entry && is_product(operand))
          once.rewrite(operand, *entry.getTerminator());
        rewriter.rewrite(operand, instruction);
      }
    }
  }
}

}  // namespace xb::jit
