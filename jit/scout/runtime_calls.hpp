#pragma once

#include "jit/lift/conventions.hpp"
#include "jit/lift/helper_mark.hpp"
#include "jit/lift/storage.hpp"

#include <llvm/IR/Module.h>

// Calls of runtime/maps/prefetch.cpp.
namespace xb::jit {

enum LookupArgument : u32 { kMap = 1, kKey };

// The Execution goes before `arguments`. The call will be inlined.
inline llvm::CallInst* call_runtime(llvm::IRBuilder<>& builder, const char* name,
                                    llvm::ArrayRef<llvm::Value*> arguments) {
  llvm::Function* callee = builder.GetInsertBlock()->getModule()->getFunction(name);
  llvm::CallInst* call = call_with_execution(builder, callee, arguments);
  call->addFnAttr(llvm::Attribute::AlwaysInline);
  return call;
}

// A copy of a runtime::Map, in which what `lookup` knows of its shape is constant.
inline llvm::Value* with_known_shape(llvm::IRBuilder<>& builder, llvm::Value* map,
                                     const llvm::CallInst& lookup) {
  if (llvm::isa<llvm::Constant>(map)) return map;
  const CommonShape shape = HelperMark::of(lookup)->shape;
  llvm::Value* copy = allocate_bytes(builder, sizeof(runtime::Map), "map");
  builder.CreateMemCpy(copy, llvm::Align(8), map, llvm::Align(8), sizeof(runtime::Map));
  for (u32 offset = 0; offset < sizeof(runtime::MapShape); offset += sizeof(u32)) {
    if (const std::optional<u32> word = shape.word_at(offset)) {
      builder.CreateStore(builder.getInt32(*word),
                          address_in(builder, copy, offset, builder.getInt32Ty()));
    }
  }
  return copy;
}

}  // namespace xb::jit
