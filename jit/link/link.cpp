#include "jit/link/link.hpp"

#include <llvm/ADT/SetVector.h>
#include <llvm/IR/Constants.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/Instructions.h>
#include <llvm/IR/Module.h>
#include <llvm/Transforms/Utils/Cloning.h>

#include "jit/ir.hpp"
#include "jit/lift/helper_mark.hpp"
#include "protocol/native_object.hpp"

namespace xb::jit {
namespace {

// Past this many inlined IR instructions the remaining helpers are called, to bound compile time.
constexpr size_t kInliningBudget = 60'000;

using Reached = llvm::SetVector<llvm::Constant*>;

bool is_exported(const llvm::GlobalValue& global) {
  return global.getName() == protocol::kEntrySymbol || global.getName() == protocol::kScoutSymbol ||
         global.getName() == protocol::kQuickScoutSymbol ||
         global.getName() == protocol::kBurstSymbol ||
         name_starts_with(global, protocol::kCallbackPrefix);
}

Result<> inline_marked_calls(llvm::Module& module, bool enabled) {
  std::vector<llvm::CallInst*> calls;
  for (llvm::Function& function : module) {
    for (llvm::Instruction& instruction : llvm::instructions(function)) {
      auto* call = llvm::dyn_cast<llvm::CallInst>(&instruction);
      if (call != nullptr && call->getAttributes().hasFnAttr(llvm::Attribute::AlwaysInline)) {
        calls.push_back(call);
      }
    }
  }
  size_t inlined = 0;
  // Backwards, because inlining moves the rest of the call's block.
  for (llvm::CallInst* call : llvm::reverse(calls)) {
    call->removeFnAttr(llvm::Attribute::AlwaysInline);
    if (!enabled || inlined > kInliningBudget) {
      call->addFnAttr(llvm::Attribute::NoInline);
      continue;
    }
    TRY(materialise(*call->getCalledFunction()));
    llvm::BasicBlock* first = call->getParent();
    const llvm::BasicBlock* next = first->getNextNode();
    llvm::InlineFunctionInfo info;
    llvm::InlineFunction(*call, info);
    for (auto* block = first->getNextNode(); block != next; block = block->getNextNode()) {
      inlined += block->size();
    }
  }
  return {};
}

void reach_operands(llvm::User& user, Reached& reached) {
  for (llvm::Value* operand : user.operand_values()) {
    auto* constant = llvm::dyn_cast_or_null<llvm::Constant>(operand);
    if (constant != nullptr && !llvm::isa<llvm::ConstantData>(constant)) reached.insert(constant);
  }
}

Result<Reached> materialise_reachable(llvm::Module& module) {
  Reached reached;
  for (llvm::Function& function : module) {
    if (is_exported(function)) reached.insert(&function);
  }
  for (size_t next = 0; next < reached.size(); ++next) {
    if (auto* function = llvm::dyn_cast<llvm::Function>(reached[next])) {
      TRY(materialise(*function));
      for (llvm::Instruction& instruction : llvm::instructions(*function)) {
        reach_operands(instruction, reached);
        instruction.setMetadata(HelperMark::kKind, nullptr);
        // The runtime's build forbade unrolling only because it did not know the bounds.
        instruction.setMetadata(llvm::LLVMContext::MD_loop, nullptr);
      }
    }
    reach_operands(*reached[next], reached);
  }
  return reached;
}

// Whatever is left unused is internal, so the optimiser's first pass removes it.
void internalise(llvm::Module& module, const Reached& reached) {
  for (llvm::Function& function : module) {
    if (!reached.contains(&function)) function.deleteBody();
    // The runtime was compiled for any x86-64; now it is for the target machine, like the program.
    for (const char* attribute : {"target-cpu", "target-features", "tune-cpu"}) {
      function.removeFnAttr(attribute);
    }
    function.removeFnAttr(llvm::Attribute::UWTable);
    function.addFnAttr(llvm::Attribute::NoUnwind);
  }
  for (llvm::GlobalObject& global : module.global_objects()) {
    global.setComdat(nullptr);
    if (!global.isDeclaration() && !is_exported(global)) {
      global.setLinkage(llvm::GlobalValue::InternalLinkage);
    }
  }
}

}  // namespace

Result<> materialise(llvm::Function& function) {
  if (llvm::Error error = function.materialize()) {
    return fail(EIO, "the runtime's {}: {}", function.getName().str(),
                llvm::toString(std::move(error)));
  }
  return {};
}

Result<> link_with_runtime(llvm::Module& module, bool inline_helpers) {
  TRY(inline_marked_calls(module, inline_helpers));
  internalise(module, TRY(materialise_reachable(module)));
  if (llvm::Error error = module.materializeAll()) {
    return fail(EIO, "the runtime's bitcode: {}", llvm::toString(std::move(error)));
  }
  return {};
}

}  // namespace xb::jit
