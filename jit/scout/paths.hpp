#pragma once

#include <vector>

#include "base/types.hpp"

namespace llvm {
class BasicBlock;
}

namespace xb::jit {

// A call that a scout prefetches for.
struct Stage {
  llvm::BasicBlock* block;  // It begins with the call.
  bool leads_on;            // To another stage.
};

// Chooses, among `candidates`, those that so many rounds can reach from `start`. Every path that
// leads to none of them then goes straight to `exit`.
std::vector<Stage> keep_paths_to(const std::vector<llvm::BasicBlock*>& candidates,
                                 llvm::BasicBlock& start, llvm::BasicBlock& exit, u32 rounds);

}  // namespace xb::jit
