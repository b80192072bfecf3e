#pragma once

#include <llvm/Analysis/AssumptionCache.h>
#include <llvm/Analysis/BasicAliasAnalysis.h>
#include <llvm/Analysis/TargetLibraryInfo.h>
#include <llvm/Analysis/TypeBasedAliasAnalysis.h>
#include <llvm/IR/IRBuilder.h>

#include <optional>

#include "base/types.hpp"

// Memory and values seen byte by byte.
namespace xb::jit {

constexpr u32 kWidestAccess = 8;

// A load or store of an integer that is neither volatile nor atomic, so that it may be reshaped.
struct PlainAccess {
  static std::optional<PlainAccess> of(llvm::Value& value);

  [[nodiscard]] i64 end() const { return offset + size; }
  [[nodiscard]] llvm::Value* stored() const { return instruction->getOperand(0); }
  // These go to `base`, at any offset, and lie in the same region as this one.
  llvm::LoadInst* load_beside(llvm::IRBuilder<>& builder, i64 at, u32 bytes) const;
  llvm::StoreInst* store_beside(llvm::IRBuilder<>& builder, i64 at, llvm::Value* value) const;

  llvm::Instruction* instruction = nullptr;
  llvm::Value* base = nullptr;  // A pointer, or the integer that one was made from.
  i64 offset = 0;
  u32 size = 0;
};

// One byte of a value, counted from the least significant.
struct ByteOrigin {
  llvm::Value* value = nullptr;  // Null if the byte is `constant`.
  u32 index = 0;
  u8 constant = 0;
};

// Follows a byte back through whatever only moves bytes about.
ByteOrigin trace_byte(llvm::Value& value, u32 index);

llvm::Value* slice_bytes(llvm::IRBuilder<>& builder, llvm::Value* value, u32 first, u32 count);

// Which instructions of one function an access cannot be moved across.
class Interference {
 public:
  explicit Interference(llvm::Function& function);

  bool may_write(llvm::Instruction& instruction, const PlainAccess& access);
  bool may_touch(llvm::Instruction& instruction, const PlainAccess& access);

 private:
  llvm::ModRefInfo effect(llvm::Instruction& instruction, const PlainAccess& access);

  llvm::TargetLibraryInfoImpl library_;
  llvm::TargetLibraryInfo library_view_;
  llvm::AssumptionCache assumptions_;
  llvm::BasicAAResult by_address_;
  llvm::TypeBasedAAResult by_region_;
  llvm::AAResults aliases_;
};

}  // namespace xb::jit
