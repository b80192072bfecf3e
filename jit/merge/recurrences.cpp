#include "jit/merge/recurrences.hpp"

#include <llvm/ADT/SmallPtrSet.h>
#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/InlineAsm.h>
#include <llvm/IR/InstIterator.h>

namespace xb::jit {
namespace {

bool is_store_to(const llvm::User* user, const llvm::Value* address) {
  const auto* store = llvm::dyn_cast<llvm::StoreInst>(user);
  return store != nullptr && store->getPointerOperand() == address;
}

// Such as `counter += n`, which is best left as one instruction.
bool updates_in_place(const llvm::BinaryOperator& operation, const llvm::LoadInst& load) {
  const bool has_memory_form = operation.isBitwiseLogicOp() ||
                               operation.getOpcode() == llvm::Instruction::Add ||
                               operation.getOpcode() == llvm::Instruction::Sub;
  return has_memory_form && operation.hasOneUse() &&
         is_store_to(operation.user_back(), load.getPointerOperand());
}

bool would_be_folded(const llvm::LoadInst& load) {
  if (!load.isVolatile() || !load.hasOneUse()) return false;
  if (!load.getType()->isIntegerTy(32) && !load.getType()->isIntegerTy(64)) return false;
  const auto* operation = llvm::dyn_cast<llvm::BinaryOperator>(load.user_back());
  return operation != nullptr && !updates_in_place(*operation, load);
}

}  // namespace

void keep_recurrent_loads_apart(llvm::Function& function) {
  llvm::SmallPtrSet<const llvm::Value*, 16> written;
  std::vector<llvm::LoadInst*> loads;
  for (llvm::Instruction& instruction : llvm::instructions(function)) {
    if (auto* store = llvm::dyn_cast<llvm::StoreInst>(&instruction)) {
      written.insert(store->getPointerOperand());
    } else if (auto* load = llvm::dyn_cast<llvm::LoadInst>(&instruction)) {
      if (would_be_folded(*load)) loads.push_back(load);
    }
  }
  for (llvm::LoadInst* load : loads) {
    if (!written.contains(load->getPointerOperand())) continue;
    llvm::Use& use = *load->use_begin();
    auto* identity = llvm::FunctionType::get(load->getType(), {load->getType()}, false);
    llvm::CallInst* in_register =
        llvm::IRBuilder<>(load->getNextNode())
            .CreateCall(llvm::InlineAsm::get(identity, "", "=r,0", false), {load});
    in_register->setDoesNotAccessMemory();
    use.set(in_register);
  }
}

}  // namespace xb::jit
