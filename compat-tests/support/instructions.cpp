#include "compat-tests/support/instructions.hpp"

namespace compat {
namespace {

bpf_insn with_source(u8 opcode, Register dst, Source src, i16 offset) {
  return instruction(opcode | src.mode, dst, src.reg, offset, src.immediate);
}

Code wide_immediate(Register dst, u8 meaning, u32 low, u32 high) {
  return {instruction(BPF_LD | BPF_DW, dst, meaning, 0, low), instruction(0, 0, 0, 0, high)};
}

}  // namespace

Code::Code(std::initializer_list<Code> parts) {
  for (const Code& part : parts) *this += part;
}

Code& Code::operator+=(const Code& more) {
  instructions.insert(instructions.end(), more.instructions.begin(), more.instructions.end());
  return *this;
}

bpf_insn instruction(u8 opcode, u8 dst, u8 src, i16 offset, i32 immediate) {
  return {.code = opcode, .dst_reg = dst, .src_reg = src, .off = offset, .imm = immediate};
}

bpf_insn alu(u8 operation, Register dst, Source src) {
  return with_source(BPF_ALU64 | operation, dst, src, 0);
}

bpf_insn alu32(u8 operation, Register dst, Source src) {
  return with_source(BPF_ALU | operation, dst, src, 0);
}

bpf_insn mov(Register dst, Source src) { return alu(BPF_MOV, dst, src); }
bpf_insn add(Register dst, Source src) { return alu(BPF_ADD, dst, src); }
Code mov64(Register dst, u64 value) { return wide_immediate(dst, 0, value, value >> 32); }

bpf_insn load(u8 size, Register dst, Register base, i16 offset) {
  return instruction(BPF_LDX | BPF_MEM | size, dst, base, offset, 0);
}

bpf_insn store(u8 size, Register base, i16 offset, Source src) {
  u8 opcode = (src.mode == BPF_X ? BPF_STX : BPF_ST) | BPF_MEM | size;
  return instruction(opcode, base, src.reg, offset, src.immediate);
}

bpf_insn atomic(u8 size, i32 operation, Register base, i16 offset, Register src) {
  return instruction(BPF_STX | BPF_ATOMIC | size, base, src, offset, operation);
}

Code load_map(Register dst, int map) { return wide_immediate(dst, BPF_PSEUDO_MAP_FD, map, 0); }

Code load_map_value(Register dst, int array, u32 offset) {
  return wide_immediate(dst, BPF_PSEUDO_MAP_VALUE, array, offset);
}

Code stack_address(Register dst, i32 offset) { return {mov(dst, r10), add(dst, offset)}; }

bpf_insn jump(i16 offset) { return instruction(BPF_JMP | BPF_JA, 0, 0, offset, 0); }

bpf_insn jump_if(u8 condition, Register dst, Source src, i16 offset) {
  return with_source(BPF_JMP | condition, dst, src, offset);
}

bpf_insn jump32_if(u8 condition, Register dst, Source src, i16 offset) {
  return with_source(BPF_JMP32 | condition, dst, src, offset);
}

Code skip_if(u8 condition, Register dst, Source src, const Code& body) {
  return {jump_if(condition, dst, src, static_cast<i16>(body.size())), body};
}

bpf_insn call(i32 helper) { return instruction(BPF_JMP | BPF_CALL, 0, 0, 0, helper); }

bpf_insn call_subprogram(i32 offset) {
  return instruction(BPF_JMP | BPF_CALL, 0, BPF_PSEUDO_CALL, 0, offset);
}

bpf_insn exit_program() { return instruction(BPF_JMP | BPF_EXIT, 0, 0, 0, 0); }
Code returning(i32 value) { return {mov(r0, value), exit_program()}; }

Code lookup_in(int map, Source key) {
  return {store(BPF_W, r10, -4, key), load_map(r1, map), stack_address(r2, -4),
          call(BPF_FUNC_map_lookup_elem)};
}

Code count_in(int map, Source key) {
  return {lookup_in(map, key),
          skip_if(BPF_JEQ, r0, 0, {mov(r1, 1), atomic(BPF_DW, BPF_ADD, r0, 0, r1)})};
}

}  // namespace compat
