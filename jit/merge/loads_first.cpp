#include "jit/merge/loads_first.hpp"

#include <llvm/Analysis/ValueTracking.h>
#include <llvm/IR/Instructions.h>
#include <llvm/IR/Module.h>

#include "base/types.hpp"

namespace xb::jit {
namespace {

// Each keeps the store's value in a register beside one more.
constexpr u32 kMostLoadsPassed = 3;
constexpr u32 kFarthestLook = 16;

struct Place {
  explicit Place(llvm::Instruction& access) {
    const llvm::DataLayout& layout = access.getModule()->getDataLayout();
    base = llvm::GetPointerBaseWithConstantOffset(llvm::getLoadStorePointerOperand(&access), start,
                                                  layout);
    end = start + static_cast<i64>(layout.getTypeStoreSize(llvm::getLoadStoreType(&access)));
  }

  [[nodiscard]] bool is_beside(const Place& other) const {
    return base == other.base && (end <= other.start || other.end <= start);
  }

  const llvm::Value* base;
  i64 start = 0;
  i64 end;
};

void sink(llvm::StoreInst& store) {
  const Place written(store);
  u32 passed = 0;
  llvm::Instruction* next = store.getNextNode();
  for (u32 looked = 0; looked < kFarthestLook && passed < kMostLoadsPassed; ++looked) {
    auto* load = llvm::dyn_cast<llvm::LoadInst>(next);
    if (load != nullptr && load->isSimple() && Place(*load).is_beside(written)) {
      store.moveAfter(load);
      next = &store;
      ++passed;
    } else if (next->mayReadOrWriteMemory() || next->isTerminator()) {
      return;
    }
    next = next->getNextNode();
  }
}

}  // namespace

void put_loads_first(llvm::Function& function) {
  for (llvm::BasicBlock& block : function) {
    for (llvm::Instruction& instruction : llvm::make_early_inc_range(llvm::reverse(block))) {
      auto* store = llvm::dyn_cast<llvm::StoreInst>(&instruction);
      if (store != nullptr && store->isSimple()) sink(*store);
    }
  }
}

}  // namespace xb::jit
