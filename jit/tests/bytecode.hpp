#pragma once

#include <vector>

#include "protocol/compile.hpp"

namespace xb::jit::test {

using Code = std::vector<bpf_insn>;

constexpr bpf_insn raw(u8 code, u8 dst = 0, u8 src = 0, i16 offset = 0, i32 immediate = 0) {
  return {.code = code, .dst_reg = dst, .src_reg = src, .off = offset, .imm = immediate};
}

constexpr bpf_insn set(u8 dst, i32 value) { return raw(BPF_ALU64 | BPF_MOV, dst, 0, 0, value); }
constexpr bpf_insn copy(u8 dst, u8 src) { return raw(BPF_ALU64 | BPF_MOV | BPF_X, dst, src); }
constexpr bpf_insn add(u8 dst, i32 value) { return raw(BPF_ALU64 | BPF_ADD, dst, 0, 0, value); }
constexpr bpf_insn load(u8 size, u8 dst, u8 base, i16 offset) {
  return raw(BPF_LDX | BPF_MEM | size, dst, base, offset);
}
constexpr bpf_insn store(u8 size, u8 base, i16 offset, u8 src) {
  return raw(BPF_STX | BPF_MEM | size, base, src, offset);
}
constexpr bpf_insn jump_if(u8 test, u8 dst, i32 value, i16 offset) {
  return raw(BPF_JMP | test, dst, 0, offset, value);
}
constexpr bpf_insn call_helper(i32 id) { return raw(BPF_JMP | BPF_CALL, 0, 0, 0, id); }
constexpr bpf_insn call_function(i32 distance) {
  return raw(BPF_JMP | BPF_CALL, 0, BPF_PSEUDO_CALL, 0, distance);
}
// To be followed by kUpperHalf.
constexpr bpf_insn load_map(u8 dst, i32 index, u8 how = BPF_PSEUDO_MAP_IDX) {
  return raw(BPF_LD | BPF_IMM | BPF_DW, dst, how, 0, index);
}
constexpr bpf_insn kUpperHalf = raw(0);
constexpr bpf_insn kExit = raw(BPF_JMP | BPF_EXIT);

inline protocol::CompiledMap map_of(u32 type) {
  return {.shape = {.type = type, .key_size = 4, .value_size = 8, .max_entries = 4, .cpus = 1}};
}

}  // namespace xb::jit::test
