#include "jit/optimise/paths.hpp"

#include <llvm/Analysis/BlockFrequencyInfo.h>
#include <llvm/Analysis/BranchProbabilityInfo.h>
#include <llvm/Analysis/LoopInfo.h>
#include <llvm/IR/Constants.h>
#include <llvm/IR/Dominators.h>
#include <llvm/Transforms/Utils/Cloning.h>
#include <llvm/Transforms/Utils/Local.h>

#include <optional>

#include "base/types.hpp"

namespace xb::jit {
namespace {

using llvm::BasicBlock;
using Blocks = llvm::SmallVector<BasicBlock*>;

constexpr size_t kFewestConstants = 5;
constexpr u32 kMostCopies = 2;
// In IR instructions, of all copies together.
constexpr size_t kMostCopied = 4'000;
// A path is worth a copy if it brings one in so many runs of the function.
constexpr u64 kRarestPath = 4;

struct Edge {
  BasicBlock* from = nullptr;
  BasicBlock* join = nullptr;
};

size_t constants_on(const Edge& edge) {
  return llvm::count_if(edge.join->phis(), [&](const llvm::PHINode& phi) {
    return llvm::isa<llvm::ConstantInt>(phi.getIncomingValueForBlock(edge.from));
  });
}

// The one that brings the most constants most often.
std::optional<Edge> best_edge(llvm::Function& function, const llvm::DominatorTree& dominators) {
  const llvm::LoopInfo loops(dominators);
  const llvm::BranchProbabilityInfo odds(function, loops);
  const llvm::BlockFrequencyInfo frequencies(function, odds, loops);
  std::optional<Edge> best;
  const u64 entries = frequencies.getBlockFreq(&function.getEntryBlock()).getFrequency();
  u64 greatest_gain = 0;
  for (BasicBlock& join : function) {
    if (!join.hasNPredecessorsOrMore(2) || loops.isLoopHeader(&join)) continue;
    for (BasicBlock* from : llvm::predecessors(&join)) {
      const size_t constants = constants_on({from, &join});
      if (constants < kFewestConstants || dominators.dominates(&join, from) ||
          llvm::count(llvm::successors(from), &join) != 1) {
        continue;
      }
      const u64 taken =
          (frequencies.getBlockFreq(from) * odds.getEdgeProbability(from, &join)).getFrequency();
      if (taken > entries / kRarestPath && taken * constants > greatest_gain) {
        greatest_gain = taken * constants;
        best = {from, &join};
      }
    }
  }
  return best;
}

// `region` is what the join dominates, so its values reach other blocks only through phis.
Blocks copy_for(const Edge& edge, const Blocks& region) {
  llvm::ValueToValueMapTy copies;
  Blocks copied;
  for (BasicBlock* block : region) {
    copied.push_back(llvm::CloneBasicBlock(block, copies, ".apart", block->getParent()));
    copies[block] = copied.back();
  }
  for (llvm::PHINode& phi : edge.join->phis()) {
    auto* unused = llvm::cast<llvm::PHINode>(copies[&phi]);
    copies[&phi] = phi.removeIncomingValue(edge.from, false);
    unused->eraseFromParent();
  }
  llvm::remapInstructionsInBlocks(copied, copies);
  for (BasicBlock* block : region) {
    for (BasicBlock* next : llvm::successors(block)) {
      if (copies.count(next) != 0) continue;
      for (llvm::PHINode& phi : next->phis()) {
        llvm::Value* value = phi.getIncomingValueForBlock(block);
        phi.addIncoming(copies.count(value) != 0 ? &*copies[value] : value,
                        llvm::cast<BasicBlock>(copies[block]));
      }
    }
  }
  edge.from->getTerminator()->replaceSuccessorWith(edge.join,
                                                   llvm::cast<BasicBlock>(copies[edge.join]));
  return copied;
}

}  // namespace

void keep_paths_apart(llvm::Function& function) {
  if (function.isDeclaration()) return;
  size_t size = 0;
  for (u32 made = 0; made < kMostCopies; ++made) {
    const llvm::DominatorTree dominators(function);
    const std::optional<Edge> edge = best_edge(function, dominators);
    if (!edge) return;
    Blocks region;
    dominators.getDescendants(edge->join, region);
    for (const BasicBlock* block : region) size += block->size();
    if (size > kMostCopied) return;
    for (BasicBlock* block : copy_for(*edge, region)) {
      llvm::SimplifyInstructionsInBlock(block);
      llvm::ConstantFoldTerminator(block);
    }
    llvm::removeUnreachableBlocks(function);
  }
}

}  // namespace xb::jit
