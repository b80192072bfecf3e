#pragma once

#include <string_view>

#include "base/types.hpp"

// An input of the bpf_attr target is a script of calls, which the client makes. Each call is a
// command, a size, that much of bpf_attr, and data for its pointers to lead to. The client puts
// bpf_attr at the start of its arena and the data at kDataOffset. seeds.py writes scripts too.
namespace xb::fuzz {

// Unlike a length, a separator survives a mutation that inserts or drops bytes.
constexpr std::string_view kCallSeparator = "<bpf>";
constexpr size_t kMaxCalls = 32;

// The command's top bit asks for common attributes, which are then the data's start.
constexpr u8 kWithCommonAttr = 0x80;
// No bpf() command: closes the fd that stands in place of the size.
constexpr u8 kCloseCommand = 0x7f;

// Low and fixed, so that small numbers are valid pointers. Nothing is mapped on either side.
constexpr u64 kArenaAddress = 0x10000;
constexpr u64 kArenaSize = 0x10000;
constexpr u64 kDataOffset = 0x100;

// The client always has this BTF, and the fds that a script opens follow it.
constexpr int kBtfFd = 3;
// Its types. 1 is u32, 4 a struct with a spin lock, 7 a struct with a timer.
constexpr u32 kFunctionTypeId = 11;

}  // namespace xb::fuzz
