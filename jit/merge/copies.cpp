#include "jit/merge/copies.hpp"

#include <llvm/ADT/SmallSet.h>
#include <llvm/Analysis/ValueTracking.h>
#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/Module.h>

namespace xb::jit {
namespace {

// A load or two and a store or two gain little, and are more likely to be a protocol.
constexpr size_t kShortestRun = 3;

// Takes a value apart, as a copy does whose two sides differ in alignment.
bool is_slicing(const llvm::Value& value) {
  const auto* instruction = llvm::dyn_cast<llvm::Instruction>(&value);
  if (instruction == nullptr) return false;
  return llvm::isa<llvm::TruncInst, llvm::ZExtInst>(instruction) ||
         (instruction->getOpcode() == llvm::Instruction::LShr &&
          llvm::isa<llvm::Constant>(instruction->getOperand(1)));
}

bool is_only_stored(const llvm::Value& value) {
  return llvm::all_of(value.users(), [&](const llvm::User* user) {
    if (is_slicing(*user)) return is_only_stored(*user);
    const auto* store = llvm::dyn_cast<llvm::StoreInst>(user);
    return store != nullptr && store->getPointerOperand() != &value &&
           !llvm::isa<llvm::AllocaInst>(llvm::getUnderlyingObject(store->getPointerOperand()));
  });
}

bool is_copied_or_zero(const llvm::Value& value) {
  if (is_slicing(value)) return is_copied_or_zero(*llvm::cast<llvm::User>(value).getOperand(0));
  const auto* constant = llvm::dyn_cast<llvm::Constant>(&value);
  return constant != nullptr ? constant->isNullValue() : llvm::isa<llvm::LoadInst>(value);
}

// Volatile accesses, with nothing between them that has an order of its own.
class Run {
 public:
  // Fails for an access that does not go on with the run's one source or its one destination.
  bool extend(llvm::Instruction& access) {
    const auto* store = llvm::dyn_cast<llvm::StoreInst>(&access);
    if (access.isAtomic() || (store == nullptr && !llvm::isa<llvm::LoadInst>(access))) return false;
    if (store != nullptr ? !is_copied_or_zero(*store->getValueOperand())
                         : !is_only_stored(access)) {
      return false;
    }
    int64_t offset = 0;
    const llvm::Value* base = llvm::GetPointerBaseWithConstantOffset(
        llvm::getLoadStorePointerOperand(&access), offset, access.getModule()->getDataLayout());
    Side& side = store != nullptr ? destination_ : source_;
    if ((side.base != nullptr && side.base != base) || !side.offsets.insert(offset).second) {
      return false;
    }
    side.base = base;
    accesses_.push_back(&access);
    return true;
  }

  void finish() {
    if (std::max(source_.offsets.size(), destination_.offsets.size()) >= kShortestRun) release();
    *this = {};
  }

 private:
  struct Side {
    const llvm::Value* base = nullptr;
    llvm::SmallSet<int64_t, 8> offsets;
  };

  void release() {
    for (llvm::Instruction* access : accesses_) {
      if (auto* load = llvm::dyn_cast<llvm::LoadInst>(access)) load->setVolatile(false);
      if (auto* store = llvm::dyn_cast<llvm::StoreInst>(access)) store->setVolatile(false);
    }
    // The fences bind only the compiler. They take in the plain accesses on either side too, which
    // are the other half of the copy.
    llvm::Instruction* first = accesses_.front();
    while (is_plain(first->getPrevNode())) first = first->getPrevNode();
    llvm::Instruction* end = accesses_.back();
    while (is_plain(end)) end = end->getNextNode();
    for (llvm::Instruction* place : {first, end}) {
      llvm::IRBuilder<>(place).CreateFence(llvm::AtomicOrdering::SequentiallyConsistent,
                                           llvm::SyncScope::SingleThread);
    }
  }

  static bool is_plain(const llvm::Instruction* instruction) {
    return instruction != nullptr && !instruction->isTerminator() && !instruction->isVolatile() &&
           !instruction->isAtomic() && !llvm::isa<llvm::PHINode, llvm::CallInst>(instruction);
  }

  Side source_;
  Side destination_;
  std::vector<llvm::Instruction*> accesses_;
};

}  // namespace

void release_copies(llvm::Module& module) {
  for (llvm::Function& function : module) {
    for (llvm::BasicBlock& block : function) {
      Run run;
      for (llvm::Instruction& instruction : block) {
        const bool is_ordered =
            instruction.isVolatile() || instruction.isAtomic() ||
            (llvm::isa<llvm::CallInst>(instruction) && instruction.mayReadOrWriteMemory());
        if (!is_ordered || run.extend(instruction)) continue;
        run.finish();
        run.extend(instruction);
      }
      run.finish();
    }
  }
}

}  // namespace xb::jit
