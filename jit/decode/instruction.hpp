#pragma once

#include <span>

#include "base/linux_bpf.hpp"
#include "base/result.hpp"

namespace xb::jit {

constexpr u8 kRegisterCount = 11;
constexpr u8 kFramePointer = 10;
constexpr u8 kArgumentCount = 5;  // r1 to r5.

enum class Kind : u8 {
  arithmetic,      // dst = dst `operation` operand
  byte_order,      // dst = its low `size` bytes, reversed if `swaps`
  load,            // dst = *(src + offset)
  store,           // *(dst + offset) = operand
  atomic,          // `immediate` names what it does to *(dst + offset) with src
  load_constant,   // dst = immediate
  load_map,        // dst = map `target`
  load_map_value,  // dst = the value of map `target` + immediate
  load_function,   // dst = the function at `target`
  load_symbol,     // dst = the address of the kernel's symbol with BTF id `target`
  load_packet,     // r0 = the skb's bytes at immediate, plus src if `has_source`
  jump,
  branch,       // if dst `operation` operand
  may_goto,     // Never jumps: the newest verifiers do not check its target. See runtime::Guard.
  call_helper,  // `immediate` is its id
  call_kfunc,   // `immediate` is its BTF id
  call_function,
  exit,
  trap,          // Names something of the kernel's, so it must be dead code.
  continuation,  // The second half of a 64-bit load.
};

// One instruction of RFC 9669, with its fields taken apart.
struct Instruction {
  Kind kind = Kind::trap;
  u8 operation = 0;  // BPF_ADD, BPF_JEQ and so on.
  u8 dst = 0;
  u8 src = 0;
  u8 size = 8;              // The bytes that it computes, compares or accesses.
  u8 extends_from = 0;      // For a move or load that extends a sign: the bytes that it takes.
  bool has_source = false;  // The operand is src and not `immediate`.
  bool is_signed = false;   // Of a division or modulo.
  bool swaps = false;
  bool ordered = false;  // A load-acquire or a store-release.
  i16 offset = 0;
  u32 target = 0;  // The index of an instruction or of a map.
  i64 immediate = 0;

  [[nodiscard]] bool jumps() const { return kind == Kind::jump || kind == Kind::branch; }
  [[nodiscard]] bool falls_through() const { return kind != Kind::jump && kind != Kind::exit; }
  [[nodiscard]] bool names_function() const {
    return kind == Kind::call_function || kind == Kind::load_function;
  }
};

// EOPNOTSUPP for an instruction that we do not know, EINVAL for one that leaves the program.
Result<Instruction> decode_instruction(std::span<const bpf_insn> code, u32 index);

}  // namespace xb::jit
