#include "jit/lift/storage.hpp"

#include <llvm/IR/Module.h>

#include "jit/ir.hpp"
#include "jit/lift/markers.hpp"

namespace xb::jit {

using llvm::Value;

Value* coerce(llvm::IRBuilder<>& builder, Value* value, llvm::Type* type) {
  if (type->isIntegerTy() && value->getType()->isIntegerTy()) {
    return builder.CreateZExtOrTrunc(value, type);
  }
  if (type->isIntegerTy()) return builder.CreatePtrToInt(value, type);
  if (value->getType()->isIntegerTy()) return builder.CreateIntToPtr(value, type);
  return builder.CreateBitCast(value, type);
}

Value* address_in(llvm::IRBuilder<>& builder, Value* base, i64 offset, llvm::Type* type) {
  Value* start = builder.CreateBitOrPointerCast(base, byte_pointer(builder.getContext()));
  return builder.CreateBitCast(builder.CreateConstGEP1_64(builder.getInt8Ty(), start, offset),
                               type->getPointerTo());
}

llvm::Type* type_for(llvm::IRBuilder<>& builder, const Fact& fact) {
  if (fact.pointers() != 0) return byte_pointer(builder.getContext());
  return builder.getInt64Ty();
}

llvm::AllocaInst* allocate(llvm::IRBuilder<>& builder, llvm::Type* type, const char* name) {
  llvm::BasicBlock& entry = builder.GetInsertBlock()->getParent()->getEntryBlock();
  llvm::AllocaInst* memory =
      llvm::IRBuilder<>(&entry, entry.begin()).CreateAlloca(type, nullptr, name);
  memory->setAlignment(llvm::Align(8));
  return memory;
}

Value* allocate_bytes(llvm::IRBuilder<>& builder, u32 size, const char* name) {
  return builder.CreateBitCast(
      allocate(builder, llvm::ArrayType::get(builder.getInt8Ty(), size), name),
      byte_pointer(builder.getContext()));
}

Registers::Registers(llvm::IRBuilder<>& builder, const State& state)
    : builder_(builder), state_(state) {
  for (Register& each : registers_) {
    each = {.as_integer = allocate(builder, builder.getInt64Ty(), "r"),
            .as_pointer = allocate(builder, byte_pointer(builder.getContext()), "p")};
    builder.CreateStore(builder.getInt64(0), each.as_integer);
    builder.CreateStore(llvm::Constant::getNullValue(byte_pointer(builder.getContext())),
                        each.as_pointer);
  }
}

Value* Registers::get(u8 index) {
  Register& wanted = registers_[index];
  if (wanted.value == nullptr) {
    llvm::Type* type = type_for(builder_, state_.registers[index]);
    wanted.value =
        builder_.CreateLoad(type, type->isPointerTy() ? wanted.as_pointer : wanted.as_integer);
  }
  return wanted.value;
}

void Registers::set(u8 index, Value* value) {
  registers_[index].value = value;
  registers_[index].changed = true;
}

void Registers::start_block() {
  for (Register& each : registers_) {
    each.value = nullptr;
    each.changed = false;
  }
}

void Registers::finish_block() {
  for (u8 index = 0; index < kRegisterCount; ++index) {
    const Fact& fact = state_.registers[index];
    if (!registers_[index].changed || fact.regions == 0) continue;
    // A scalar may meet a pointer at a later join, but what may be a pointer stays one.
    builder_.CreateStore(pointer(index), registers_[index].as_pointer);
    if (fact.pointers() == 0) builder_.CreateStore(integer(index), registers_[index].as_integer);
  }
}

Frame::Frame(llvm::IRBuilder<>& builder, FrameLayout layout) : builder_(builder), layout_(layout) {
  hidden_ = allocate_bytes(builder, layout.size - layout.exposed, "slots");
  exposed_ = allocate_bytes(builder, layout.exposed, "stack");
  const auto fill = [&](Value* memory, Value* byte, u32 size) {
    if (size != 0) builder.CreateMemSet(memory, byte, size, llvm::Align(8));
  };
  const u32 unused = layout.size - layout.used;
  Value* filler =
      builder.GetInsertBlock()->getModule()->getOrInsertGlobal(kFillerMarker, builder.getInt8Ty());
  fill(hidden_, builder.getInt8(0), layout.size - layout.exposed);
  fill(exposed_, builder.CreatePtrToInt(filler, builder.getInt8Ty()), unused);
  fill(builder.CreateConstGEP1_64(builder.getInt8Ty(), exposed_, unused), builder.getInt8(0),
       layout.exposed - unused);
  top_ = builder.CreateConstGEP1_64(builder.getInt8Ty(), exposed_, layout.exposed);
}

bool Frame::holds(i32 offset, u32 size) const {
  return offset >= -i64{layout_.size} && offset + i64{size} <= 0;
}

Value* Frame::address(i32 offset) const {
  const bool is_hidden = offset < -i64{layout_.exposed};
  return builder_.CreateConstGEP1_64(builder_.getInt8Ty(), is_hidden ? hidden_ : exposed_,
                                     offset + i64{is_hidden ? layout_.size : layout_.exposed});
}

u32 Frame::hidden_share(i32 offset, u32 size) const {
  return std::clamp<i64>(-i64{layout_.exposed} - offset, 0, size);
}

void Frame::copy_out(i32 offset, u32 size, Value* to) const {
  const u32 first = hidden_share(offset, size);
  if (first != 0) builder_.CreateMemCpy(to, {}, address(offset), {}, first);
  if (first == size) return;
  builder_.CreateMemCpy(builder_.CreateConstGEP1_64(builder_.getInt8Ty(), to, first), {},
                        address(offset + first), {}, size - first);
}

void Frame::copy_in(i32 offset, u32 size, Value* from) const {
  const u32 first = hidden_share(offset, size);
  if (first != 0) builder_.CreateMemCpy(address(offset), {}, from, {}, first);
  if (first == size) return;
  builder_.CreateMemCpy(address(offset + first), {},
                        builder_.CreateConstGEP1_64(builder_.getInt8Ty(), from, first), {},
                        size - first);
}

}  // namespace xb::jit
