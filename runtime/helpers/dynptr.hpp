#pragma once

#include "base/types.hpp"

namespace xb::runtime {

// What a program's opaque struct bpf_dynptr holds. All zero is the null dynptr.
struct Dynptr {
  static constexpr u32 kMaxSize = (1U << 24) - 1;
  enum class Kind : u32 { memory, packet };

  // `size` is at most kMaxSize.
  static Dynptr of_memory(void* data, u32 size) { return {.target = data, .size = size}; }

  // The first byte of the memory, whatever bpf_dynptr_adjust did since; or the packet's context.
  void* target = nullptr;
  u32 offset = 0;
  u32 size : 24 = 0;
  Kind kind : 4 = Kind::memory;
  u32 read_only : 4 = 0;
};
static_assert(sizeof(Dynptr) == 16);

}  // namespace xb::runtime
