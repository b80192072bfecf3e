#pragma once

#include <optional>

#include "compat-tests/support/instructions.hpp"
#include "compat-tests/support/kernel.hpp"

// The operations of the instruction set, and the operands at which they change behaviour.
namespace compat {

constexpr u64 kEdgeValues[] = {
    0,
    1,
    2,
    7,
    31,
    32,
    63,
    64,
    0x7f,
    0x80,
    0x8000,
    0x7fff'ffff,
    0x8000'0000,
    0xffff'ffff,
    0x1'0000'0000,
    0x1234'5678'9abc'def0,
    0x7fff'ffff'ffff'ffff,
    0x8000'0000'0000'0000,
    0xffff'ffff'0000'0000,
    0xffff'ffff'8000'0000,
    0xffff'ffff'ffff'fff9,
    0xffff'ffff'ffff'ffff,
};

constexpr u8 kConditions[] = {BPF_JEQ,  BPF_JNE,  BPF_JGT,  BPF_JGE,  BPF_JLT, BPF_JLE,
                              BPF_JSET, BPF_JSGT, BPF_JSGE, BPF_JSLT, BPF_JSLE};

inline bool has_isa_v4() { return kernel_at_least(6, 6); }
inline bool has_may_goto() { return kernel_at_least(6, 9); }
inline bool has_ordered_accesses() { return kernel_at_least(6, 15); }

inline bpf_insn may_goto(i16 offset) {
  return instruction(BPF_JMP | abi::kJumpConditionalPseudo, 0, 0, offset, 0);
}

// Every arithmetic instruction that this kernel has, with `dst`, and with `src` or `immediate`.
// Those that the verifier refuses for that immediate are left out.
inline std::vector<bpf_insn> arithmetic_instructions(Register dst, Register src, i32 immediate) {
  std::vector<bpf_insn> all;
  for (const u8 width : {BPF_ALU, BPF_ALU64}) {
    const auto both_forms = [&](u8 operation, i16 variant, std::optional<i32> operand) {
      all.push_back(instruction(width | operation | BPF_X, dst, src, variant, 0));
      if (operand) all.push_back(instruction(width | operation | BPF_K, dst, 0, variant, *operand));
    };
    for (const u8 operation : {BPF_ADD, BPF_SUB, BPF_MUL, BPF_OR, BPF_AND, BPF_XOR, BPF_MOV}) {
      both_forms(operation, 0, immediate);
    }
    for (const u8 operation : {BPF_LSH, BPF_RSH, BPF_ARSH}) {
      both_forms(operation, 0, immediate & (width == BPF_ALU ? 31 : 63));
    }
    for (const u8 operation : {BPF_DIV, BPF_MOD}) {
      const auto divisor = immediate != 0 ? std::optional(immediate) : std::nullopt;
      both_forms(operation, 0, divisor);
      // Older kernels fault on the lowest number divided by -1.
      if (kernel_at_least(6, 12)) both_forms(operation, 1, divisor);
    }
    all.push_back(instruction(width | BPF_NEG, dst, 0, 0, 0));
    for (const i16 bits : {8, 16, 32}) {
      if (has_isa_v4() && (bits < 32 || width == BPF_ALU64)) both_forms(BPF_MOV, bits, {});
    }
  }
  for (const i32 bits : {16, 32, 64}) {
    all.push_back(instruction(BPF_ALU | BPF_END | BPF_TO_LE, dst, 0, 0, bits));
    all.push_back(instruction(BPF_ALU | BPF_END | BPF_TO_BE, dst, 0, 0, bits));
    if (has_isa_v4()) all.push_back(instruction(BPF_ALU64 | BPF_END, dst, 0, 0, bits));
  }
  return all;
}

// Leaves a pointer to `size` bytes of the packet in `dst`, or ends the program. r1 is the context.
inline Code packet_pointer(Register dst, i32 size) {
  return {load(BPF_W, dst, r1, offsetof(xdp_md, data)),
          load(BPF_W, r2, r1, offsetof(xdp_md, data_end)), mov(r3, dst), add(r3, size),
          skip_if(BPF_JLE, r3, r2, returning(XDP_ABORTED))};
}

}  // namespace compat
