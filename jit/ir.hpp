#pragma once

#include <llvm/IR/Module.h>

#include <string_view>

namespace xb::jit {

inline llvm::PointerType* byte_pointer(llvm::LLVMContext& context) {
  return llvm::Type::getInt8Ty(context)->getPointerTo();
}

inline bool name_starts_with(const llvm::Value& value, std::string_view prefix) {
  return std::string_view(value.getName()).starts_with(prefix);
}

}  // namespace xb::jit
