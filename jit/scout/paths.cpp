#include "jit/scout/paths.hpp"

#include <llvm/ADT/SetVector.h>
#include <llvm/ADT/SmallPtrSet.h>
#include <llvm/IR/CFG.h>
#include <llvm/IR/Instructions.h>
#include <llvm/Transforms/Utils/BasicBlockUtils.h>

namespace xb::jit {
namespace {

using llvm::BasicBlock;
using Blocks = llvm::SetVector<BasicBlock*>;

// Each costs time to compile.
constexpr size_t kMostStages = 12;

// Those that fewer candidates precede come first.
Blocks nearest(const Blocks& candidates, BasicBlock& start, BasicBlock& exit, u32 rounds) {
  Blocks chosen;
  llvm::SmallPtrSet<BasicBlock*, 32> seen{&start, &exit};
  std::vector<BasicBlock*> pending{&start};
  for (u32 round = 0; round < rounds; ++round) {
    const size_t earlier = chosen.size();
    for (size_t next = 0; next < pending.size(); ++next) {
      for (BasicBlock* block : llvm::successors(pending[next])) {
        if (!seen.insert(block).second) continue;
        if (!candidates.contains(block)) {
          pending.push_back(block);
        } else if (chosen.size() < kMostStages) {
          chosen.insert(block);
        }
      }
    }
    pending.assign(chosen.begin() + static_cast<std::ptrdiff_t>(earlier), chosen.end());
  }
  return chosen;
}

// From `start` on, and through no candidate that was left out.
Blocks leading_to(const Blocks& chosen, const Blocks& candidates, BasicBlock& start) {
  Blocks leading = chosen;
  for (size_t next = 0; next < leading.size(); ++next) {
    if (leading[next] == &start) continue;
    for (BasicBlock* block : llvm::predecessors(leading[next])) {
      if (!candidates.contains(block)) leading.insert(block);
    }
  }
  return leading;
}

}  // namespace

std::vector<Stage> keep_paths_to(const std::vector<BasicBlock*>& candidates, BasicBlock& start,
                                 BasicBlock& exit, u32 rounds) {
  const Blocks all(candidates.begin(), candidates.end());
  const Blocks chosen = nearest(all, start, exit, rounds);
  const Blocks leading = leading_to(chosen, all, start);
  std::vector<Stage> stages;
  for (BasicBlock* block : leading) {
    llvm::Instruction* branch = block->getTerminator();
    bool leads_on = false;
    for (u32 way = 0; way < branch->getNumSuccessors(); ++way) {
      BasicBlock* successor = branch->getSuccessor(way);
      leads_on |= leading.contains(successor);
      if (leading.contains(successor)) continue;
      successor->removePredecessor(block, true);
      branch->setSuccessor(way, &exit);
    }
    if (chosen.contains(block)) stages.push_back({block, leads_on});
  }
  llvm::EliminateUnreachableBlocks(*start.getParent());
  return stages;
}

}  // namespace xb::jit
