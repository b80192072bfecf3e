#include "jit/merge/bytes.hpp"

#include <llvm/Analysis/ValueTracking.h>
#include <llvm/IR/IntrinsicInst.h>
#include <llvm/IR/Module.h>
#include <llvm/IR/PatternMatch.h>

#include "jit/lift/storage.hpp"

namespace xb::jit {
namespace {

// Enough for a word that was put together from eight bytes and taken apart again.
constexpr u32 kDeepestTrace = 12;

// 0 unless it is an integer of whole bytes that fits a register.
u32 size_in_bytes(const llvm::Type& type) {
  const u32 bits = type.isIntegerTy() ? type.getIntegerBitWidth() : 0;
  return bits % 8 == 0 && bits / 8 <= kWidestAccess ? bits / 8 : 0;
}

bool is_zero(const ByteOrigin& origin) { return origin.value == nullptr && origin.constant == 0; }

ByteOrigin trace(llvm::Value& value, i64 index, u32 depth);

std::optional<ByteOrigin> trace_operands(llvm::Value& value, i64 index, u32 depth) {
  using namespace llvm::PatternMatch;
  llvm::Value* left = nullptr;
  llvm::Value* right = nullptr;
  u64 number = 0;
  const auto from = [&](llvm::Value* operand, i64 at) { return trace(*operand, at, depth + 1); };

  if (match(&value, m_CombineOr(m_Trunc(m_Value(left)), m_ZExt(m_Value(left))))) {
    if (size_in_bytes(*left->getType()) != 0) return from(left, index);
  } else if (match(&value, m_LShr(m_Value(left), m_ConstantInt(number)))) {
    if (number % 8 == 0) return from(left, index + static_cast<i64>(number / 8));
  } else if (match(&value, m_Shl(m_Value(left), m_ConstantInt(number)))) {
    if (number % 8 == 0) return from(left, index - static_cast<i64>(number / 8));
  } else if (match(&value, m_And(m_Value(left), m_ConstantInt(number)))) {
    const auto mask = static_cast<u8>(number >> index * 8);
    if (mask == 0) return ByteOrigin{};
    if (mask == 0xff) return from(left, index);
  } else if (match(&value, m_Or(m_Value(left), m_Value(right)))) {
    const ByteOrigin first = from(left, index);
    const ByteOrigin second = from(right, index);
    if (is_zero(first) || is_zero(second)) return is_zero(first) ? second : first;
  }
  return std::nullopt;
}

ByteOrigin trace(llvm::Value& value, i64 index, u32 depth) {
  if (index < 0 || index >= size_in_bytes(*value.getType())) return {};
  if (const auto* constant = llvm::dyn_cast<llvm::ConstantInt>(&value)) {
    return {.constant = static_cast<u8>(constant->getZExtValue() >> index * 8)};
  }
  const ByteOrigin itself{.value = &value, .index = static_cast<u32>(index)};
  return depth < kDeepestTrace ? trace_operands(value, index, depth).value_or(itself) : itself;
}

}  // namespace

std::optional<PlainAccess> PlainAccess::of(llvm::Value& value) {
  if (!llvm::isa<llvm::LoadInst, llvm::StoreInst>(value)) return std::nullopt;
  PlainAccess access{.instruction = llvm::cast<llvm::Instruction>(&value),
                     .size = size_in_bytes(*llvm::getLoadStoreType(&value))};
  if (access.size == 0 || access.instruction->isVolatile() || access.instruction->isAtomic()) {
    return std::nullopt;
  }
  access.base = llvm::GetPointerBaseWithConstantOffset(
      llvm::getLoadStorePointerOperand(&value), access.offset,
      access.instruction->getModule()->getDataLayout());
  // LLVM casts a frame's address anew for each type that is accessed at its start.
  if (auto* cast = llvm::dyn_cast<llvm::IntToPtrInst>(access.base)) {
    if (cast->getSrcTy()->isIntegerTy(64)) access.base = cast->getOperand(0);
  }
  return access;
}

llvm::LoadInst* PlainAccess::load_beside(llvm::IRBuilder<>& builder, i64 at, u32 bytes) const {
  llvm::Type* type = builder.getIntNTy(bytes * 8);
  llvm::LoadInst* load =
      builder.CreateAlignedLoad(type, address_in(builder, base, at, type), llvm::Align(1));
  load->copyMetadata(*instruction, {llvm::LLVMContext::MD_tbaa});
  return load;
}

llvm::StoreInst* PlainAccess::store_beside(llvm::IRBuilder<>& builder, i64 at,
                                           llvm::Value* value) const {
  llvm::StoreInst* store = builder.CreateAlignedStore(
      value, address_in(builder, base, at, value->getType()), llvm::Align(1));
  store->copyMetadata(*instruction, {llvm::LLVMContext::MD_tbaa});
  return store;
}

ByteOrigin trace_byte(llvm::Value& value, u32 index) { return trace(value, index, 0); }

llvm::Value* slice_bytes(llvm::IRBuilder<>& builder, llvm::Value* value, u32 first, u32 count) {
  if (first != 0) value = builder.CreateLShr(value, u64{first} * 8);
  return builder.CreateTrunc(value, builder.getIntNTy(count * 8));
}

Interference::Interference(llvm::Function& function)
    : library_(llvm::Triple(function.getParent()->getTargetTriple())),
      library_view_(library_),
      assumptions_(function),
      by_address_(function.getParent()->getDataLayout(), function, library_view_, assumptions_),
      aliases_(library_view_) {
  aliases_.addAAResult(by_region_);
  aliases_.addAAResult(by_address_);
}

bool Interference::may_write(llvm::Instruction& instruction, const PlainAccess& access) {
  return llvm::isModSet(effect(instruction, access));
}

bool Interference::may_touch(llvm::Instruction& instruction, const PlainAccess& access) {
  return llvm::isModOrRefSet(effect(instruction, access));
}

llvm::ModRefInfo Interference::effect(llvm::Instruction& instruction, const PlainAccess& access) {
  // A call may never return, and then what follows it must not have happened.
  if (!llvm::isGuaranteedToTransferExecutionToSuccessor(&instruction) &&
      llvm::isa<llvm::CallBase>(instruction)) {
    return llvm::ModRefInfo::ModRef;
  }
  if (!instruction.mayReadOrWriteMemory()) return llvm::ModRefInfo::NoModRef;
  const std::optional<PlainAccess> other = PlainAccess::of(instruction);
  if (other && other->base == access.base &&
      (other->end() <= access.offset || access.end() <= other->offset)) {
    return llvm::ModRefInfo::NoModRef;
  }
  return aliases_.getModRefInfo(&instruction, llvm::MemoryLocation::get(access.instruction));
}

}  // namespace xb::jit
