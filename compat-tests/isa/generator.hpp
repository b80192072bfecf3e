#pragma once

#include <random>

#include "compat-tests/support/instructions.hpp"

namespace compat {

// Makes random XDP programs that the verifier accepts. Each starts from the packet's bytes, and
// leaves its registers and its stack in the packet and the rest of its work in a map's value.
class Generator {
 public:
  static constexpr i32 kAreaSize = 64;  // Of the value, and of each function's working stack.
  static constexpr i32 kPacketSize = 3 * kAreaSize;

  // `array` has one value of kAreaSize bytes.
  Generator(u64 seed, int array) : random_(seed), array_(array) {}

  Code program();
  // Words that are often at an edge.
  Bytes input(size_t size);

 private:
  struct Scope {
    u32 function = 0;
    u32 depth = 0;
    bool in_loop = false;
  };
  struct Address {
    Code setup;  // Puts the pointer in a scalar register, if it is none of r8 to r10.
    Register base = r10;
    i16 offset = 0;
  };

  Code function(u32 index);
  Code statements(u32 count, Scope scope);
  Code statement(Scope scope);
  Code arithmetic();
  Code access();
  Code atomic_access();
  Address address(i32 size, Register borrowed);
  Code spilled_pointers();
  Code choice(Scope scope);
  Code loop(Scope scope);
  Code helper_call();
  Code function_call(Scope scope);
  Code forget_arguments();
  bpf_insn condition(i16 offset);

  u64 below(u64 limit) { return random_() % limit; }
  u64 value();
  Register scalar() { return static_cast<Register>(below(8)); }
  Register scalar_other_than(Register taken) {
    return static_cast<Register>((taken + 1 + below(7)) % 8);
  }

  std::mt19937_64 random_;
  int array_;
  u32 function_count_ = 1;
  u32 branches_left_ = 0;
};

}  // namespace compat
