#pragma once

#include <llvm/IR/Instructions.h>

#include <bit>
#include <cstring>

#include "jit/analyse/map_shapes.hpp"

namespace xb::jit {

// What the lifter knew of a helper's call. It stays on the call through cloning and inlining.
struct HelperMark {
  u32 instruction;  // Tells the program's calls apart.
  runtime::Ahead ahead;
  CommonShape shape;  // Of the map in r1.

  void put_on(llvm::CallInst& call) const {
    llvm::LLVMContext& context = call.getContext();
    const llvm::StringRef bytes(reinterpret_cast<const char*>(this), sizeof(*this));
    call.setMetadata(kKind, llvm::MDNode::get(context, llvm::MDString::get(context, bytes)));
  }

  static std::optional<HelperMark> of(const llvm::Instruction& call) {
    const llvm::MDNode* node = call.getMetadata(kKind);
    if (node == nullptr) return std::nullopt;
    std::array<char, sizeof(HelperMark)> bytes;
    std::memcpy(bytes.data(), llvm::cast<llvm::MDString>(node->getOperand(0))->getString().data(),
                bytes.size());
    return std::bit_cast<HelperMark>(bytes);
  }

  static constexpr const char* kKind = "xb.helper";
};

}  // namespace xb::jit
