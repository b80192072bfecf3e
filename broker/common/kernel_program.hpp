#pragma once

#include <bpf/bpf.h>

#include <initializer_list>
#include <vector>

#include "base/fd.hpp"
#include "base/linux_bpf.hpp"
#include "broker/common/libbpf_options.hpp"

// Assembles the few small programs of our own that run in the kernel.
namespace xb::broker::assembly {

using Code = std::vector<bpf_insn>;

enum Register : u8 { r0, r1, r2, r3, r4, r5, r6, r7, r8, r9, r10 };

inline Code sequence(std::initializer_list<Code> parts) {
  Code code;
  for (const Code& part : parts) code.insert(code.end(), part.begin(), part.end());
  return code;
}

inline Code instruction(u32 opcode, u8 target, u8 source, i64 offset, i32 immediate) {
  return {{static_cast<u8>(opcode), target, source, static_cast<i16>(offset), immediate}};
}

inline Code wide_instruction(Register target, u8 kind, u64 value) {
  return sequence({instruction(BPF_LD | BPF_DW, target, kind, 0, static_cast<i32>(value)),
                   instruction(0, 0, 0, 0, static_cast<i32>(value >> 32))});
}

inline Code set(Register target, i32 value) {
  return instruction(BPF_ALU64 | BPF_MOV, target, 0, 0, value);
}

inline Code set_wide(Register target, u64 value) { return wide_instruction(target, 0, value); }

inline Code set_map(Register target, int map_fd) {
  return wide_instruction(target, BPF_PSEUDO_MAP_FD, map_fd);
}

// Points at the first value of an array.
inline Code set_map_value(Register target, int map_fd) {
  return wide_instruction(target, BPF_PSEUDO_MAP_VALUE, map_fd);
}

inline Code copy(Register target, Register source) {
  return instruction(BPF_ALU64 | BPF_MOV | BPF_X, target, source, 0, 0);
}

inline Code add(Register target, i32 value) {
  return instruction(BPF_ALU64 | BPF_ADD, target, 0, 0, value);
}

inline Code add(Register target, Register source) {
  return instruction(BPF_ALU64 | BPF_ADD | BPF_X, target, source, 0, 0);
}

inline Code mask(Register target, i32 bits) {
  return instruction(BPF_ALU64 | BPF_AND, target, 0, 0, bits);
}

inline Code shift_right_signed(Register target, i32 bits) {
  return instruction(BPF_ALU64 | BPF_ARSH, target, 0, 0, bits);
}

// `size` is BPF_W or BPF_DW.
inline Code load(u8 size, Register target, Register base, i16 offset) {
  return instruction(BPF_LDX | BPF_MEM | size, target, base, offset, 0);
}

inline Code store(u8 size, Register base, i16 offset, Register source) {
  return instruction(BPF_STX | BPF_MEM | size, base, source, offset, 0);
}

inline Code call(bpf_func_id helper) { return instruction(BPF_JMP | BPF_CALL, 0, 0, 0, helper); }

inline Code call_kfunc(i32 btf_id) {
  return instruction(BPF_JMP | BPF_CALL, 0, BPF_PSEUDO_KFUNC_CALL, 0, btf_id);
}

inline Code return_r0() { return instruction(BPF_JMP | BPF_EXIT, 0, 0, 0, 0); }

// Runs `body` unless the comparison, such as BPF_JNE, holds.
inline Code unless(Register left, u8 comparison, Register right, const Code& body) {
  return sequence(
      {instruction(BPF_JMP | comparison | BPF_X, left, right, std::ssize(body), 0), body});
}

// Runs `body`, and again for as long as the comparison holds.
inline Code repeat_while(Register left, u8 comparison, Register right, const Code& body) {
  return sequence(
      {body, instruction(BPF_JMP | comparison | BPF_X, left, right, -std::ssize(body) - 1, 0)});
}

inline Result<Fd> load_into_kernel(bpf_prog_type type, const char* name, const Code& code,
                                   u32 flags = 0, u32 ifindex = 0) {
  bpf_prog_load_opts options{};
  clear_options(options);
  options.prog_flags = flags;
  options.prog_ifindex = ifindex;
  const int program = bpf_prog_load(type, name, "GPL", code.data(), code.size(), &options);
  if (program < 0) return fail_errno("load our program {} into the kernel", name);
  return Fd(program);
}

}  // namespace xb::broker::assembly
