#pragma once

#include <vector>

#include "jit/decode/instruction.hpp"

namespace xb::jit {

// The instructions [begin, end). Only the first is jumped to, and only the last jumps.
struct Block {
  u32 begin = 0;
  u32 end = 0;
  u32 function = 0;
};

// The blocks [begin, end): the program itself, a subprogram or a callback.
struct Function {
  u32 begin = 0;
  u32 end = 0;
};

struct Program {
  std::vector<Instruction> instructions;  // At the indices that they have in the bytecode.
  std::vector<Block> blocks;
  std::vector<Function> functions;
  std::vector<u32> block_of;  // For each instruction.

  [[nodiscard]] u32 function_of(u32 instruction) const {
    return blocks[block_of[instruction]].function;
  }
};

// Splits bytecode into functions and blocks. Every jump then stays in its function, and every map
// index is below `map_count`.
Result<Program> decode_program(std::span<const bpf_insn> code, size_t map_count);

}  // namespace xb::jit
