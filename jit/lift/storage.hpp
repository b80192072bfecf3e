#pragma once

#include <llvm/IR/IRBuilder.h>

#include "jit/analyse/frame_layout.hpp"
#include "jit/analyse/state.hpp"
#include "jit/ir.hpp"

// Where a lifted function keeps its registers and its stack.
namespace xb::jit {

// Converts between pointers and integers of any width.
llvm::Value* coerce(llvm::IRBuilder<>& builder, llvm::Value* value, llvm::Type* type);

// A pointer to the `type` that lies `offset` bytes from `base`.
llvm::Value* address_in(llvm::IRBuilder<>& builder, llvm::Value* base, i64 offset,
                        llvm::Type* type);

// i8* for what may be a pointer, so that LLVM sees what it points into; i64 otherwise.
llvm::Type* type_for(llvm::IRBuilder<>& builder, const Fact& fact);

// Reserves memory for the whole of the function that `builder` is in.
llvm::AllocaInst* allocate(llvm::IRBuilder<>& builder, llvm::Type* type, const char* name);
// The same, as an i8*.
llvm::Value* allocate_bytes(llvm::IRBuilder<>& builder, u32 size, const char* name);

// Within a block a register is an SSA value. Between blocks it passes through one of two variables,
// an integer and a pointer, as the analysis says; LLVM turns those into phis.
class Registers {
 public:
  Registers(llvm::IRBuilder<>& builder, const State& state);

  // In the type that it has.
  llvm::Value* get(u8 index);
  llvm::Value* integer(u8 index) { return coerce(builder_, get(index), builder_.getInt64Ty()); }
  llvm::Value* pointer(u8 index) {
    return coerce(builder_, get(index), byte_pointer(builder_.getContext()));
  }
  void set(u8 index, llvm::Value* value);

  void start_block();
  void finish_block();

 private:
  struct Register {
    llvm::AllocaInst* as_integer = nullptr;
    llvm::AllocaInst* as_pointer = nullptr;
    llvm::Value* value = nullptr;
    bool changed = false;
  };

  llvm::IRBuilder<>& builder_;
  const State& state_;  // At the instruction that is being lifted.
  std::array<Register, kRegisterCount> registers_;
};

// A stack frame in two parts, zeroed as far as it is known to be used; see FrameLayout.
class Frame {
 public:
  Frame(llvm::IRBuilder<>& builder, FrameLayout layout);

  // r10.
  [[nodiscard]] llvm::Value* top() const { return top_; }
  [[nodiscard]] bool holds(i32 offset, u32 size) const;
  [[nodiscard]] llvm::Value* address(i32 offset) const;
  void copy_out(i32 offset, u32 size, llvm::Value* to) const;
  void copy_in(i32 offset, u32 size, llvm::Value* from) const;

 private:
  // How many of the `size` bytes at `offset` lie below the exposed part.
  [[nodiscard]] u32 hidden_share(i32 offset, u32 size) const;

  llvm::IRBuilder<>& builder_;
  FrameLayout layout_;
  llvm::Value* hidden_;
  llvm::Value* exposed_;
  llvm::Value* top_;
};

}  // namespace xb::jit
