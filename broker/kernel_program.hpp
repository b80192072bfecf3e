#pragma once

#include <initializer_list>
#include <vector>

#include "base/fd.hpp"
#include "base/linux_bpf.hpp"

// Assembles the few small programs of our own that run in the kernel.
namespace xb::broker::assembly {

using Code = std::vector<bpf_insn>;

enum Register : u8 { r0, r1, r2, r3, r4, r5, r6, r7, r8, r9 };

Code sequence(std::initializer_list<Code> parts);
Code set(Register target, i32 value);
Code set_wide(Register target, u64 value);
Code set_map(Register target, int map_fd);
// Points at the first value of an array.
Code set_map_value(Register target, int map_fd);
Code copy(Register target, Register source);
Code add(Register target, i32 value);
Code add(Register target, Register source);
Code mask(Register target, i32 bits);
Code shift_right_signed(Register target, i32 bits);
// `size` is BPF_W or BPF_DW.
Code load(u8 size, Register target, Register base, i16 offset);
Code store(u8 size, Register base, i16 offset, Register source);
Code call(bpf_func_id helper);
Code return_r0();
// Runs `body` unless the comparison, such as BPF_JNE, holds.
Code unless(Register left, u8 comparison, Register right, const Code& body);
// Runs `body`, and again for as long as the comparison holds.
Code repeat_while(Register left, u8 comparison, Register right, const Code& body);

Result<Fd> load_into_kernel(bpf_prog_type type, const char* name, const Code& code, u32 flags = 0);

}  // namespace xb::broker::assembly
