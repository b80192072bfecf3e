#include "jit/optimise/weights.hpp"

#include <llvm/ADT/PostOrderIterator.h>
#include <llvm/IR/CFG.h>
#include <llvm/IR/IntrinsicInst.h>
#include <llvm/IR/MDBuilder.h>
#include <llvm/IR/Module.h>
#include <llvm/IR/PatternMatch.h>

#include "jit/lift/conventions.hpp"
#include "jit/lift/helper_mark.hpp"

namespace xb::jit {
namespace {

// Below the odds at which LLVM would rather branch than select.
constexpr u32 kOdds = 30;
constexpr u32 kOddsAgainstOneValue = 4;
// In IR instructions.
constexpr u64 kCostOfCall = 40;
constexpr u64 kLeastSkippedByExit = 30;
// An early exit leaves at most this share of the work.
constexpr u64 kExitShare = 3;

u64 cost_of(const llvm::BasicBlock& block) {
  u64 cost = 0;
  for (const llvm::Instruction& instruction : block) {
    const bool is_call =
        llvm::isa<llvm::CallInst>(instruction) && !llvm::isa<llvm::IntrinsicInst>(instruction);
    cost += is_call ? kCostOfCall : 1;
  }
  return cost;
}

// A branch on whether a value equals a constant.
struct Equality {
  const llvm::Instruction* tested;
  bool is_with_zero;
  u32 way_if_unequal;
};

std::optional<Equality> equality_of(const llvm::BranchInst& branch) {
  using namespace llvm::PatternMatch;
  llvm::ICmpInst::Predicate test{};
  llvm::Instruction* tested = nullptr;
  llvm::Constant* constant = nullptr;
  if (!match(branch.getCondition(), m_ICmp(test, m_Instruction(tested), m_Constant(constant))) ||
      !llvm::ICmpInst::isEquality(test)) {
    return std::nullopt;
  }
  return Equality{tested, constant->isNullValue(), test == llvm::ICmpInst::ICMP_EQ ? 1U : 0U};
}

bool is_lookup(const llvm::Instruction& instruction) {
  const std::optional<HelperMark> mark = HelperMark::of(instruction);
  return mark && mark->ahead == runtime::Ahead::lookup;
}

void favour(llvm::BranchInst& branch, u32 way, u32 odds) {
  branch.setMetadata(llvm::LLVMContext::MD_prof,
                     llvm::MDBuilder(branch.getContext())
                         .createBranchWeights(way == 0 ? odds : 1, way == 1 ? odds : 1));
}

std::optional<u32> way_past_exit(llvm::ArrayRef<u64> work_left) {
  const u32 longer = work_left[0] > work_left[1] ? 0 : 1;
  const bool other_exits =
      work_left[1 - longer] * kExitShare + kLeastSkippedByExit <= work_left[longer];
  return other_exits ? std::optional(longer) : std::nullopt;
}

void weigh_branches_of(llvm::Function& function) {
  // The longest way from each block to the end. A block that closes a loop comes before its target.
  llvm::DenseMap<const llvm::BasicBlock*, u64> longest;
  for (llvm::BasicBlock* block : llvm::post_order(&function)) {
    llvm::SmallVector<u64, 2> work_left;
    u64 most = 0;
    for (const llvm::BasicBlock* next : llvm::successors(block)) {
      const auto known = longest.find(next);
      if (known != longest.end()) most = std::max(most, work_left.emplace_back(known->second));
    }
    longest[block] = cost_of(*block) + most;

    auto* branch = llvm::dyn_cast<llvm::BranchInst>(block->getTerminator());
    if (branch == nullptr || work_left.size() != 2) continue;
    const std::optional<Equality> equality = equality_of(*branch);
    if (equality && is_lookup(*equality->tested)) {
      favour(*branch, equality->way_if_unequal, kOdds);
    } else if (const std::optional<u32> way = way_past_exit(work_left)) {
      favour(*branch, *way, kOdds);
    } else if (equality && !equality->is_with_zero) {
      favour(*branch, equality->way_if_unequal, kOddsAgainstOneValue);
    }
  }
}

}  // namespace

void weigh_branches(llvm::Module& module) {
  for (llvm::Function& function : module) {
    if (is_lifted(function)) weigh_branches_of(function);
  }
}

}  // namespace xb::jit
