#include "jit/burst/execution_fields.hpp"

#include <llvm/Analysis/ValueTracking.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/IntrinsicInst.h>
#include <llvm/IR/Module.h>

#include <map>

#include "jit/lift/storage.hpp"
#include "runtime/execution.hpp"

namespace xb::jit {
namespace {

using runtime::Execution;

bool is_access(const llvm::User* user) {
  return llvm::isa<llvm::LoadInst, llvm::StoreInst, llvm::MemIntrinsic>(user);
}

// Each address of an access that lies at a constant offset in the Execution, with that offset.
std::vector<std::pair<llvm::Use*, u64>> addresses_in(llvm::Function& function) {
  const llvm::DataLayout& layout = function.getParent()->getDataLayout();
  std::vector<std::pair<llvm::Use*, u64>> addresses;
  for (llvm::Instruction& instruction : llvm::instructions(function)) {
    for (llvm::Use& operand : instruction.operands()) {
      i64 offset = 0;
      if (is_access(&instruction) && operand->getType()->isPointerTy() &&
          llvm::GetPointerBaseWithConstantOffset(operand, offset, layout) == function.getArg(0)) {
        addresses.emplace_back(&operand, offset);
      }
    }
  }
  return addresses;
}

bool gets_away(const llvm::Value* address) {
  return llvm::any_of(address->users(), [&](const llvm::User* user) {
    if (llvm::isa<llvm::BitCastInst, llvm::GetElementPtrInst>(user)) return gets_away(user);
    const auto* store = llvm::dyn_cast<llvm::StoreInst>(user);
    return !is_access(user) || (store != nullptr && store->getValueOperand() == address);
  });
}

void make_local(llvm::Function& loop, u64 start, u64 end) {
  llvm::IRBuilder<> builder(&*loop.getEntryBlock().getFirstInsertionPt());
  llvm::Value* local = allocate_bytes(builder, end - start, "run");
  for (const auto& [use, offset] : addresses_in(loop)) {
    if (offset < start || offset >= end) continue;
    llvm::Value* address = address_in(builder, local, offset - start, builder.getInt8Ty());
    use->set(builder.CreateBitCast(address, (*use)->getType()));
  }
}

}  // namespace

void read_constant_fields_once(llvm::Function& function) {
  llvm::IRBuilder<> builder(&*function.getEntryBlock().getFirstInsertionPt());
  std::map<llvm::Type*, llvm::Value*> first_reads;  // The fields differ in type.
  for (const auto& [use, offset] : addresses_in(function)) {
    llvm::Type* type = use->getUser()->getType();
    const bool is_constant = (offset == offsetof(Execution, cpu) && type->isIntegerTy(32)) ||
                             (offset == offsetof(Execution, objects) && type->isPointerTy());
    if (!is_constant) continue;
    llvm::Value*& first = first_reads[type];
    if (first == nullptr) {
      first = builder.CreateLoad(type, address_in(builder, function.getArg(0), offset, type));
    }
    use->getUser()->replaceAllUsesWith(first);
  }
}

void make_run_fields_local(llvm::Function& loop) {
  if (gets_away(loop.getArg(0))) return;
  make_local(loop, offsetof(Execution, tail_calls), offsetof(Execution, random_state));
  make_local(loop, offsetof(Execution, frame_index), offsetof(Execution, surroundings));
}

}  // namespace xb::jit
