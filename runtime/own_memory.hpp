#pragma once

#include <string_view>

#include "base/bytes.hpp"

// What a program may read by an address that the verifier has not checked, as it does with
// bpf_probe_read_kernel and `%s`.
namespace xb::runtime {

struct Burst;
struct Execution;
struct SkbFrame;
struct XdpFrame;

// Whoever runs programs says where their stack ends, and what they run on: one of the rest, or
// none.
struct Surroundings {
  const void* stack_top = nullptr;
  const Burst* burst = nullptr;
  const XdpFrame* xdp = nullptr;
  const SkbFrame* skb = nullptr;
};

// Knows the constants and maps of each loaded program.
class ProgramMemory {
 public:
  // From `address` to the end of the piece that holds it. Empty unless that belongs to the program
  // that `code` lies in.
  virtual ByteView from(const u8* address, const void* code) const = 0;

 protected:
  ~ProgramMemory() = default;
};

// From `address` to the end of `piece`, or nothing if it lies outside.
inline ByteView rest_of(ByteView piece, const u8* address) {
  const u64 offset = reinterpret_cast<u64>(address) - reinterpret_cast<u64>(piece.data());
  return offset < piece.size() ? piece.subspan(offset) : ByteView();
}

// The stack, frame, constants and maps of the program that has called a helper from `code`.
struct OwnMemory {
  const Execution& execution;
  const void* code;

  [[nodiscard]] ByteView from(u64 address) const;
  // As bpf_probe_read_kernel and bpf_probe_read_kernel_str.
  i64 read(void* to, u32 size, u64 address) const;
  i64 read_string(char* to, u32 size, u64 address) const;
};

// Whether the native function of that name uses OwnMemory.
bool reads_own_memory(std::string_view symbol);

}  // namespace xb::runtime
