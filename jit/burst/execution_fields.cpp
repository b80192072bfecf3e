#include "jit/burst/execution_fields.hpp"

#include <llvm/Analysis/ValueTracking.h>
#include <llvm/IR/InstIterator.h>

#include <map>

#include "jit/lift/storage.hpp"
#include "runtime/execution.hpp"

namespace xb::jit {
namespace {

using runtime::Execution;

// A load or a store, at a constant offset.
struct Access {
  llvm::Instruction* instruction;
  u64 start, end;
};

std::vector<Access> accesses_in(llvm::Function& function) {
  const llvm::DataLayout& layout = function.getParent()->getDataLayout();
  std::vector<Access> accesses;
  for (llvm::Instruction& instruction : llvm::instructions(function)) {
    llvm::Value* address = llvm::getLoadStorePointerOperand(&instruction);
    i64 offset = 0;
    if (address == nullptr ||
        llvm::GetPointerBaseWithConstantOffset(address, offset, layout) != function.getArg(0)) {
      continue;
    }
    const u64 start = offset;
    const u64 size = layout.getTypeStoreSize(llvm::getLoadStoreType(&instruction));
    accesses.push_back({&instruction, start, start + size});
  }
  return accesses;
}

bool is_only_loaded_and_stored(const llvm::Value* address) {
  return llvm::all_of(address->users(), [&](const llvm::User* user) {
    if (llvm::isa<llvm::BitCastInst, llvm::GetElementPtrInst>(user)) {
      return is_only_loaded_and_stored(user);
    }
    return llvm::getLoadStorePointerOperand(user) == address;
  });
}

bool describes_a_run(const Access& access) {
  return access.start == offsetof(Execution, frame_index) ||
         (access.start >= offsetof(Execution, tail_calls) &&
          access.end <= offsetof(Execution, redirect) + sizeof(Execution::redirect));
}

}  // namespace

void read_constant_fields_once(llvm::Function& function) {
  llvm::IRBuilder<> builder(&*function.getEntryBlock().getFirstInsertionPt());
  std::map<llvm::Type*, llvm::Value*> first_reads;  // The fields differ in type.
  for (const Access& access : accesses_in(function)) {
    llvm::Type* type = access.instruction->getType();
    const bool is_constant = (access.start == offsetof(Execution, cpu) && type->isIntegerTy(32)) ||
                             (access.start == offsetof(Execution, objects) && type->isPointerTy());
    if (!is_constant) continue;
    llvm::Value*& first = first_reads[type];
    if (first == nullptr) {
      first = builder.CreateLoad(type, address_in(builder, function.getArg(0), access.start, type));
    }
    access.instruction->replaceAllUsesWith(first);
  }
}

void drop_unread_run_fields(llvm::Function& loop) {
  if (!is_only_loaded_and_stored(loop.getArg(0))) return;
  std::vector<Access> stores = accesses_in(loop);
  const auto is_load = [](const Access& access) {
    return llvm::isa<llvm::LoadInst>(access.instruction);
  };
  std::vector<Access> loads;
  llvm::copy_if(stores, std::back_inserter(loads), is_load);
  llvm::erase_if(stores, is_load);
  for (const Access& store : stores) {
    const bool is_read = llvm::any_of(loads, [&](const Access& load) {
      return load.start < store.end && store.start < load.end;
    });
    if (describes_a_run(store) && !is_read) store.instruction->eraseFromParent();
  }
}

}  // namespace xb::jit
