#include "jit/scout/hints.hpp"

#include <llvm/IR/InstIterator.h>
#include <llvm/IR/MDBuilder.h>
#include <llvm/Transforms/Utils/BasicBlockUtils.h>

#include "jit/scout/runtime_calls.hpp"
#include "jit/scout/treatment.hpp"
#include "runtime/hint.hpp"

namespace xb::jit {
namespace {

constexpr u32 kHitsForEachMiss = 30;

void try_hint_before(llvm::CallInst& lookup, u32 number) {
  llvm::IRBuilder<> builder(&lookup);
  llvm::Value* map = with_known_shape(builder, lookup.getArgOperand(kMap), lookup);
  llvm::Value* hinted = call_runtime(builder, "xb_follow_hint",
                                     {map, lookup.getArgOperand(kKey), builder.getInt32(number)});
  llvm::BasicBlock* before = lookup.getParent();
  llvm::Instruction* unhinted = llvm::SplitBlockAndInsertIfThen(
      builder.CreateIsNull(hinted), &lookup, false,
      llvm::MDBuilder(lookup.getContext()).createBranchWeights(1, kHitsForEachMiss));
  auto* found = llvm::PHINode::Create(lookup.getType(), 2, "found", &lookup);
  lookup.replaceAllUsesWith(found);
  lookup.moveBefore(unhinted);
  found->addIncoming(hinted, before);
  found->addIncoming(&lookup, lookup.getParent());
}

}  // namespace

std::optional<u32> Hints::number_for(const HelperMark& lookup) {
  if (lookup.ahead != runtime::Ahead::lookup || !is_plain_hash(lookup.shape)) return std::nullopt;
  if (numbers_.size() == runtime::kMostHints && !numbers_.contains(lookup.instruction)) {
    return std::nullopt;
  }
  return numbers_.try_emplace(lookup.instruction, numbers_.size()).first->second;
}

void Hints::use_in(llvm::Function& function) const {
  std::vector<std::pair<llvm::CallInst*, u32>> lookups;
  for (llvm::Instruction& instruction : llvm::instructions(function)) {
    const std::optional<HelperMark> mark = HelperMark::of(instruction);
    if (mark && numbers_.contains(mark->instruction)) {
      lookups.emplace_back(llvm::cast<llvm::CallInst>(&instruction),
                           numbers_.at(mark->instruction));
    }
  }
  for (const auto& [lookup, number] : lookups) try_hint_before(*lookup, number);
}

}  // namespace xb::jit
