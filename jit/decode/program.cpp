#include "jit/decode/program.hpp"

namespace xb::jit {
namespace {

enum class Starts : u8 { nothing, block, function };

Result<std::vector<Instruction>> decode_all(std::span<const bpf_insn> code, size_t map_count) {
  std::vector<Instruction> instructions;
  instructions.reserve(code.size());
  while (instructions.size() < code.size()) {
    const u32 index = instructions.size();
    const Instruction instruction = TRY(decode_instruction(code, index));
    const bool names_map =
        instruction.kind == Kind::load_map || instruction.kind == Kind::load_map_value;
    if (names_map && instruction.target >= map_count) {
      return fail(EINVAL, "instruction {} names a map that the program lacks", index);
    }
    instructions.push_back(instruction);
    if (code[index].code == (BPF_LD | BPF_IMM | BPF_DW)) {
      instructions.push_back({.kind = Kind::continuation});
    }
  }
  return instructions;
}

std::vector<Starts> find_starts(const std::vector<Instruction>& instructions) {
  std::vector<Starts> starts(instructions.size() + 1);
  const auto mark = [&](u32 index, Starts what) { starts[index] = std::max(starts[index], what); };
  mark(0, Starts::function);
  for (u32 index = 0; index < instructions.size(); ++index) {
    const Instruction& instruction = instructions[index];
    if (instruction.names_function()) mark(instruction.target, Starts::function);
    if (instruction.jumps()) mark(instruction.target, Starts::block);
    if (instruction.jumps() || instruction.kind == Kind::exit) mark(index + 1, Starts::block);
  }
  return starts;
}

void split(Program& program) {
  const std::vector<Starts> starts = find_starts(program.instructions);
  for (u32 index = 0; index < program.instructions.size(); ++index) {
    if (starts[index] == Starts::function) {
      program.functions.push_back({.begin = static_cast<u32>(program.blocks.size())});
    }
    if (starts[index] != Starts::nothing) {
      const u32 function = program.functions.size() - 1;
      program.blocks.push_back({.begin = index, .function = function});
    }
    program.blocks.back().end = index + 1;
    program.functions.back().end = program.blocks.size();
    program.block_of.push_back(program.blocks.size() - 1);
  }
}

Result<> check_edges(const Program& program, const Block& block) {
  if (program.instructions[block.begin].kind == Kind::continuation) {
    return fail(EINVAL, "instruction {} is entered halfway", block.begin - 1);
  }
  const auto is_inside = [&](u32 index) {
    return index < program.instructions.size() && program.function_of(index) == block.function;
  };
  const Instruction& last = program.instructions[block.end - 1];
  if ((last.jumps() && !is_inside(last.target)) ||
      (last.falls_through() && !is_inside(block.end))) {
    return fail(EINVAL, "instruction {} leaves its function", block.end - 1);
  }
  return {};
}

}  // namespace

Result<Program> decode_program(std::span<const bpf_insn> code, size_t map_count) {
  if (code.empty()) return fail(EINVAL, "the program has no instructions");
  Program program{.instructions = TRY(decode_all(code, map_count))};
  split(program);
  for (const Block& block : program.blocks) TRY(check_edges(program, block));
  return program;
}

}  // namespace xb::jit
