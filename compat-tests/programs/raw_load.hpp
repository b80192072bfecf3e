#pragma once

#include "compat-tests/support/compat.hpp"

namespace compat {

constexpr u64 kBadPointer = 8;
constexpr u32 kClosedFd = 900;

// A valid BPF_PROG_LOAD for a test to spoil. `code` must outlive it.
inline abi::Attr load_attr(const Code& code) {
  abi::Attr attr{};
  attr.prog_load.prog_type = BPF_PROG_TYPE_XDP;
  attr.prog_load.insns = address_of(code.instructions.data());
  attr.prog_load.insn_cnt = code.size();
  attr.prog_load.license = address_of("GPL");
  return attr;
}

inline Handle load_raw(abi::Attr& attr) { return Handle(bpf(BPF_PROG_LOAD, attr)); }

}  // namespace compat
