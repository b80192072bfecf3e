#pragma once

#include <initializer_list>
#include <vector>

#include "compat-tests/support/outcome.hpp"

// Bytecode by hand: Code{mov(r0, XDP_DROP), exit_program()}. Jump offsets count instruction slots,
// of which mov64 and the map loads take two; skip_if counts them for you.
namespace compat {

enum Register : u8 { r0, r1, r2, r3, r4, r5, r6, r7, r8, r9, r10 };

struct Code {
  Code() = default;
  Code(bpf_insn instruction) : instructions{instruction} {}
  Code(std::initializer_list<Code> parts);
  Code& operator+=(const Code& more);
  [[nodiscard]] size_t size() const { return instructions.size(); }

  std::vector<bpf_insn> instructions;
};

// A register or an immediate.
struct Source {
  Source(Register from) : mode(BPF_X), reg(from) {}
  Source(i32 value) : mode(BPF_K), immediate(value) {}

  u8 mode;
  Register reg = r0;
  i32 immediate = 0;
};

bpf_insn instruction(u8 opcode, u8 dst, u8 src, i16 offset, i32 immediate);

// `operation` is BPF_ADD, BPF_XOR and so on.
bpf_insn alu(u8 operation, Register dst, Source src);
bpf_insn alu32(u8 operation, Register dst, Source src);
bpf_insn mov(Register dst, Source src);
bpf_insn add(Register dst, Source src);
Code mov64(Register dst, u64 value);

// `size` is BPF_B, BPF_H, BPF_W or BPF_DW.
bpf_insn load(u8 size, Register dst, Register base, i16 offset);
bpf_insn store(u8 size, Register base, i16 offset, Source src);
bpf_insn atomic(u8 size, i32 operation, Register base, i16 offset, Register src);
Code load_map(Register dst, int map);
Code load_map_value(Register dst, int array, u32 offset = 0);
Code stack_address(Register dst, i32 offset);

// `condition` is BPF_JEQ, BPF_JSGT and so on.
bpf_insn jump(i16 offset);
bpf_insn jump_if(u8 condition, Register dst, Source src, i16 offset);
bpf_insn jump32_if(u8 condition, Register dst, Source src, i16 offset);
Code skip_if(u8 condition, Register dst, Source src, const Code& body);
bpf_insn call(i32 helper);
bpf_insn call_subprogram(i32 offset);
bpf_insn exit_program();
Code returning(i32 value);

// Leaves a pointer to the value of a 4-byte key, or NULL, in r0. Uses the stack's top four bytes.
Code lookup_in(int map, Source key);
// Adds one to the 8-byte value of a 4-byte key, if it is there. Clobbers r0 to r5.
Code count_in(int map, Source key = 0);

}  // namespace compat
