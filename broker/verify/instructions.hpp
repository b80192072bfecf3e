#pragma once

#include <algorithm>
#include <span>
#include <vector>

#include "base/linux_bpf.hpp"

// The little that the broker needs to know of bytecode: what refers to maps and to the kernel.
namespace xb::broker {

constexpr u8 kHelperCall = 0;

// `kind` is kHelperCall, BPF_PSEUDO_CALL or BPF_PSEUDO_KFUNC_CALL.
inline bool is_call(const bpf_insn& instruction, u8 kind) {
  return instruction.code == (BPF_JMP | BPF_CALL) && instruction.src_reg == kind;
}

inline bool calls_helper(std::span<const bpf_insn> instructions, u32 helper_id) {
  return std::any_of(instructions.begin(), instructions.end(), [&](const bpf_insn& instruction) {
    return is_call(instruction, kHelperCall) && static_cast<u32>(instruction.imm) == helper_id;
  });
}

// It takes two slots.
inline bool is_wide_load(const bpf_insn& instruction) {
  return instruction.code == (BPF_LD | BPF_IMM | BPF_DW);
}

// Its immediate is an id in the kernel's BTF.
inline bool names_kernel_symbol(const bpf_insn& instruction) {
  return is_call(instruction, BPF_PSEUDO_KFUNC_CALL) ||
         (is_wide_load(instruction) && instruction.src_reg == BPF_PSEUDO_BTF_ID);
}

inline bool names_map_by_fd(const bpf_insn& load) {
  return load.src_reg == BPF_PSEUDO_MAP_FD || load.src_reg == BPF_PSEUDO_MAP_VALUE;
}

inline bool names_map_by_index(const bpf_insn& load) {
  return load.src_reg == BPF_PSEUDO_MAP_IDX || load.src_reg == BPF_PSEUDO_MAP_IDX_VALUE;
}

// The positions of the whole wide loads, found as the kernel finds them.
inline std::vector<u32> wide_loads(std::span<const bpf_insn> instructions) {
  std::vector<u32> positions;
  for (u32 at = 0; at + 1 < instructions.size(); ++at) {
    if (is_wide_load(instructions[at])) positions.push_back(at++);
  }
  return positions;
}

// Turns each load of map `i` into a load of `numbers[i]`, an fd or an id.
inline void name_maps_by_number(std::span<bpf_insn> instructions, std::span<const u32> numbers) {
  for (const u32 at : wide_loads(instructions)) {
    bpf_insn& load = instructions[at];
    if (!names_map_by_index(load)) continue;
    load.src_reg = load.src_reg == BPF_PSEUDO_MAP_IDX ? BPF_PSEUDO_MAP_FD : BPF_PSEUDO_MAP_VALUE;
    load.imm = static_cast<i32>(numbers[load.imm]);
  }
}

}  // namespace xb::broker
