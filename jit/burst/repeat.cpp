#include "jit/burst/repeat.hpp"

#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/MDBuilder.h>
#include <llvm/IR/Module.h>
#include <llvm/Transforms/Utils/Cloning.h>

#include "jit/ir.hpp"
#include "jit/lift/storage.hpp"
#include "protocol/native_object.hpp"
#include "runtime/burst.hpp"

namespace xb::jit {
namespace {

using runtime::Execution;

// In IR instructions.
constexpr u32 kLargestLoopedProgram = 2'000;
constexpr u32 kTypicalCount = 32;

enum LoopArgument : u32 { kExecution, kFirstContext, kStride, kCount, kVerdicts };

llvm::Function* declare_loop(llvm::Function& entry) {
  llvm::IRBuilder<> types(entry.getContext());
  llvm::Type* word = types.getInt32Ty();
  auto* type = llvm::FunctionType::get(word,
                                       {byte_pointer(types.getContext()), types.getInt64Ty(),
                                        types.getInt64Ty(), word, word->getPointerTo()},
                                       false);
  auto* loop = llvm::Function::Create(type, llvm::GlobalValue::ExternalLinkage,
                                      protocol::kRepeatSymbol, entry.getParent());
  loop->setDSOLocal(true);
  loop->setDoesNotThrow();
  // The choice of instructions.
  for (const llvm::Attribute& attribute : entry.getAttributes().getFnAttrs()) {
    if (attribute.isStringAttribute()) loop->addFnAttr(attribute);
  }
  return loop;
}

llvm::CallInst* start_program(llvm::IRBuilder<>& builder, llvm::Function& entry,
                              llvm::Value* execution, llvm::Value* context) {
  for (const size_t field : {offsetof(Execution, tail_calls),
                             offsetof(Execution, redirect) + offsetof(runtime::Redirect, kind)}) {
    builder.CreateStore(builder.getInt32(0), address_in(builder, execution, static_cast<i64>(field),
                                                        builder.getInt32Ty()));
  }
  std::vector<llvm::Value*> arguments{execution, context};
  arguments.resize(entry.arg_size(), builder.getInt64(0));
  return builder.CreateCall(&entry, arguments);
}

}  // namespace

void add_repeat_loop(llvm::Module& module) {
  llvm::Function& entry = *module.getFunction(protocol::kEntrySymbol);
  if (entry.getInstructionCount() > kLargestLoopedProgram) return;
  llvm::Function& loop = *declare_loop(entry);
  const auto new_block = [&](const char* name) {
    return llvm::BasicBlock::Create(module.getContext(), name, &loop);
  };
  llvm::BasicBlock* start = new_block("entry");
  llvm::BasicBlock* frame = new_block("frame");
  llvm::BasicBlock* more = new_block("more");
  llvm::BasicBlock* end = new_block("end");

  llvm::IRBuilder<> builder(start);
  llvm::Type* word = builder.getInt32Ty();
  llvm::Value* verdicts = loop.getArg(kVerdicts);
  llvm::Value* verdicts_end = builder.CreateGEP(
      word, verdicts, builder.CreateZExt(loop.getArg(kCount), builder.getInt64Ty()));
  builder.CreateBr(frame);

  builder.SetInsertPoint(frame);
  llvm::PHINode* slot = builder.CreatePHI(verdicts->getType(), 2, "slot");
  llvm::PHINode* context = builder.CreatePHI(builder.getInt64Ty(), 2, "context");
  llvm::CallInst* run = start_program(builder, entry, loop.getArg(kExecution), context);
  llvm::Value* verdict = builder.CreateTrunc(run, word, "verdict");
  builder.CreateStore(verdict, slot);
  // Binds only the compiler: nothing from memory stays in a register for the next frame.
  builder.CreateFence(llvm::AtomicOrdering::SequentiallyConsistent, llvm::SyncScope::SingleThread);
  llvm::Value* next_slot = builder.CreateConstGEP1_64(word, slot, 1);
  builder.CreateCondBr(builder.CreateICmpEQ(verdict, builder.getInt32(XDP_REDIRECT)), end, more);

  builder.SetInsertPoint(more);
  slot->addIncoming(verdicts, start);
  slot->addIncoming(next_slot, more);
  context->addIncoming(loop.getArg(kFirstContext), start);
  context->addIncoming(builder.CreateAdd(context, loop.getArg(kStride)), more);
  builder.CreateCondBr(builder.CreateICmpNE(next_slot, verdicts_end), frame, end,
                       llvm::MDBuilder(module.getContext()).createBranchWeights(kTypicalCount, 1));

  builder.SetInsertPoint(end);
  builder.CreateRet(builder.CreateTrunc(builder.CreatePtrDiff(word, next_slot, verdicts), word));

  llvm::InlineFunctionInfo info;
  llvm::InlineFunction(*run, info);
}

}  // namespace xb::jit
