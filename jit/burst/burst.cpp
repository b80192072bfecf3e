#include "jit/burst/burst.hpp"

#include <llvm/Analysis/TypeBasedAliasAnalysis.h>
#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/LegacyPassManager.h>
#include <llvm/Transforms/InstCombine/InstCombine.h>
#include <llvm/Transforms/Scalar.h>
#include <llvm/Transforms/Scalar/GVN.h>
#include <llvm/Transforms/Utils/Cloning.h>

#include "jit/burst/execution_fields.hpp"
#include "jit/lift/storage.hpp"
#include "protocol/native_object.hpp"

namespace xb::jit {
namespace {

// In IR instructions.
constexpr u32 kLargestProgramInLoop = 4'000;
constexpr u32 kProgramArgument = 2;

// Takes the context apart, and removes what the loop does for verdicts that never come.
void simplify(llvm::Function& loop) {
  llvm::legacy::FunctionPassManager passes(loop.getParent());
  passes.add(llvm::createTypeBasedAAWrapperPass());
  passes.add(llvm::createInstructionCombiningPass(1));
  passes.add(llvm::createSROAPass());
  passes.add(llvm::createEarlyCSEPass(true));
  passes.add(llvm::createGVNPass());
  passes.add(llvm::createJumpThreadingPass());
  passes.add(llvm::createCorrelatedValuePropagationPass());
  passes.add(llvm::createInstructionCombiningPass(2));
  passes.add(llvm::createCFGSimplificationPass());
  passes.add(llvm::createAggressiveDCEPass());
  passes.doInitialization();
  passes.run(loop);
}

}  // namespace

void keep_burst_loop(llvm::Module& module) {
  module.getFunction("xb_run_burst")->setName(protocol::kBurstSymbol);
}

void finish_burst_loop(llvm::Module& module) {
  llvm::Function* loop = module.getFunction(protocol::kBurstSymbol);
  if (loop == nullptr) return;
  llvm::Function& entry = *module.getFunction(protocol::kEntrySymbol);
  if (entry.getInstructionCount() > kLargestProgramInLoop) {
    read_constant_fields_once(entry);
    return loop->eraseFromParent();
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
  simplify(*loop);
}

}  // namespace xb::jit
