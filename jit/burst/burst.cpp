#include "jit/burst/burst.hpp"

#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/Module.h>
#include <llvm/Transforms/Utils/Cloning.h>

#include "jit/burst/execution_fields.hpp"
#include "jit/lift/storage.hpp"
#include "protocol/native_object.hpp"

namespace xb::jit {
namespace {

// In IR instructions.
constexpr u32 kLargestProgramInLoop = 4'000;
constexpr u32 kProgramArgument = 2;

}  // namespace

void keep_burst_loop(llvm::Module& module) {
  module.getFunction("xb_run_burst")->setName(protocol::kBurstSymbol);
}

llvm::Function* finish_burst_loop(llvm::Module& module) {
  llvm::Function* loop = module.getFunction(protocol::kBurstSymbol);
  if (loop == nullptr) return nullptr;
  llvm::Function& entry = *module.getFunction(protocol::kEntrySymbol);
  if (entry.getInstructionCount() > kLargestProgramInLoop) {
    read_constant_fields_once(entry);
    loop->eraseFromParent();
    return nullptr;
  }

  llvm::Argument* program = loop->getArg(kProgramArgument);
  while (!program->use_empty()) {
    auto* indirect = llvm::cast<llvm::CallInst>(program->user_back());
    llvm::IRBuilder<> builder(indirect);
    std::vector<llvm::Value*> arguments(indirect->arg_begin(), indirect->arg_end());
    arguments[0] = coerce(builder, arguments[0], entry.getArg(0)->getType());
    llvm::CallInst* direct = builder.CreateCall(&entry, arguments);
    indirect->replaceAllUsesWith(direct);
    indirect->eraseFromParent();
    llvm::InlineFunctionInfo info;
    llvm::InlineFunction(*direct, info);
  }
  read_constant_fields_once(*loop);
  make_run_fields_local(*loop);
  return loop;
}

}  // namespace xb::jit
