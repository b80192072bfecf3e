#include "broker/kernel_program.hpp"

#include <bpf/bpf.h>

#include "broker/libbpf_options.hpp"

namespace xb::broker::assembly {
namespace {

Code instruction(u32 opcode, u8 target, u8 source, i64 offset, i32 immediate) {
  return {{static_cast<u8>(opcode), target, source, static_cast<i16>(offset), immediate}};
}

Code wide_instruction(Register target, u8 kind, u64 value) {
  return sequence({instruction(BPF_LD | BPF_DW, target, kind, 0, static_cast<i32>(value)),
                   instruction(0, 0, 0, 0, static_cast<i32>(value >> 32))});
}

}  // namespace

Code sequence(std::initializer_list<Code> parts) {
  Code code;
  for (const Code& part : parts) code.insert(code.end(), part.begin(), part.end());
  return code;
}

Code set(Register target, i32 value) {
  return instruction(BPF_ALU64 | BPF_MOV, target, 0, 0, value);
}

Code set_wide(Register target, u64 value) { return wide_instruction(target, 0, value); }

Code set_map(Register target, int map_fd) {
  return wide_instruction(target, BPF_PSEUDO_MAP_FD, map_fd);
}

Code set_map_value(Register target, int map_fd) {
  return wide_instruction(target, BPF_PSEUDO_MAP_VALUE, map_fd);
}

Code copy(Register target, Register source) {
  return instruction(BPF_ALU64 | BPF_MOV | BPF_X, target, source, 0, 0);
}

Code add(Register target, i32 value) {
  return instruction(BPF_ALU64 | BPF_ADD, target, 0, 0, value);
}

Code add(Register target, Register source) {
  return instruction(BPF_ALU64 | BPF_ADD | BPF_X, target, source, 0, 0);
}

Code mask(Register target, i32 bits) {
  return instruction(BPF_ALU64 | BPF_AND, target, 0, 0, bits);
}

Code shift_right_signed(Register target, i32 bits) {
  return instruction(BPF_ALU64 | BPF_ARSH, target, 0, 0, bits);
}

Code load(u8 size, Register target, Register base, i16 offset) {
  return instruction(BPF_LDX | BPF_MEM | size, target, base, offset, 0);
}

Code store(u8 size, Register base, i16 offset, Register source) {
  return instruction(BPF_STX | BPF_MEM | size, base, source, offset, 0);
}

Code call(bpf_func_id helper) { return instruction(BPF_JMP | BPF_CALL, 0, 0, 0, helper); }

Code return_r0() { return instruction(BPF_JMP | BPF_EXIT, 0, 0, 0, 0); }

Code unless(Register left, u8 comparison, Register right, const Code& body) {
  return sequence(
      {instruction(BPF_JMP | comparison | BPF_X, left, right, std::ssize(body), 0), body});
}

Code repeat_while(Register left, u8 comparison, Register right, const Code& body) {
  return sequence(
      {body, instruction(BPF_JMP | comparison | BPF_X, left, right, -std::ssize(body) - 1, 0)});
}

Result<Fd> load_into_kernel(bpf_prog_type type, const char* name, const Code& code, u32 flags) {
  bpf_prog_load_opts options{};
  clear_options(options);
  options.prog_flags = flags;
  const int program = bpf_prog_load(type, name, "GPL", code.data(), code.size(), &options);
  if (program < 0) return fail_errno("load our program {} into the kernel", name);
  return Fd(program);
}

}  // namespace xb::broker::assembly
