#include "jit/analyse/cycles.hpp"

#include <algorithm>

namespace xb::jit {
namespace {

using Graph = std::vector<std::vector<u32>>;

// The nodes that a depth-first search meets again while it is still below them.
std::vector<bool> reentered_nodes(Graph unexplored) {
  enum class Visit : u8 { none, open, closed };
  std::vector<Visit> visits(unexplored.size());
  std::vector<bool> reentered(unexplored.size());
  for (u32 root = 0; root < unexplored.size(); ++root) {
    for (std::vector<u32> path{root}; !path.empty();) {
      std::vector<u32>& edges = unexplored[path.back()];
      visits[path.back()] = edges.empty() ? Visit::closed : Visit::open;
      if (edges.empty()) {
        path.pop_back();
        continue;
      }
      const u32 next = edges.back();
      edges.pop_back();
      if (visits[next] == Visit::open) reentered[next] = true;
      if (visits[next] == Visit::none) path.push_back(next);
    }
  }
  return reentered;
}

}  // namespace

bool Cycles::any() const {
  return std::count(blocks.begin(), blocks.end(), true) != 0 ||
         std::count(functions.begin(), functions.end(), true) != 0;
}

Cycles find_cycles(const Program& program) {
  Graph jumps(program.blocks.size());
  for (u32 block = 0; block < program.blocks.size(); ++block) {
    const Instruction& last = program.instructions[program.blocks[block].end - 1];
    if (last.jumps()) jumps[block].push_back(program.block_of[last.target]);
    if (last.falls_through()) jumps[block].push_back(block + 1);
  }
  Graph calls(program.functions.size());
  for (u32 index = 0; index < program.instructions.size(); ++index) {
    const Instruction& instruction = program.instructions[index];
    if (!instruction.names_function()) continue;
    calls[program.function_of(index)].push_back(program.function_of(instruction.target));
  }
  return {reentered_nodes(std::move(jumps)), reentered_nodes(std::move(calls))};
}

}  // namespace xb::jit
