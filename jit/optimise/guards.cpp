#include "jit/optimise/guards.hpp"

#include <llvm/ADT/MapVector.h>
#include <llvm/ADT/PostOrderIterator.h>
#include <llvm/Analysis/AssumptionCache.h>
#include <llvm/Analysis/CFG.h>
#include <llvm/Analysis/LoopInfo.h>
#include <llvm/Analysis/ScalarEvolution.h>
#include <llvm/Analysis/TargetLibraryInfo.h>
#include <llvm/IR/Dominators.h>
#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/IntrinsicInst.h>
#include <llvm/IR/MDBuilder.h>
#include <llvm/IR/Module.h>
#include <llvm/Transforms/Utils/BasicBlockUtils.h>

#include "jit/ir.hpp"
#include "jit/lift/markers.hpp"
#include "jit/lift/storage.hpp"
#include "protocol/native_object.hpp"
#include "runtime/execution.hpp"

namespace xb::jit {
namespace {

using runtime::Execution;
using runtime::Guard;

// Of a loop together with the loops inside it.
constexpr u64 kMostUnguardedRounds = 1 << 17;
constexpr u64 kUnbounded = kMostUnguardedRounds + 1;
constexpr const char* kTimeGuard = "xb_guard_check_time";

using Markers = std::vector<llvm::CallInst*>;

class LoopSurvey {
 public:
  explicit LoopSurvey(llvm::Function& function)
      : function_(function),
        library_(llvm::Triple(function.getParent()->getTargetTriple())),
        library_view_(library_),
        assumptions_(function),
        dominators_(function),
        loops_(dominators_),
        evolution_(function, library_view_, assumptions_, dominators_, loops_) {}

  // Before which instructions a round must be counted.
  std::vector<llvm::Instruction*> places_to_count(const Markers& markers) {
    llvm::ReversePostOrderTraversal<const llvm::Function*> order(&function_);
    if (llvm::containsIrreducibleCFG<const llvm::BasicBlock*>(order, loops_)) {
      return {markers.begin(), markers.end()};
    }
    llvm::SmallPtrSet<llvm::Loop*, 8> seen;
    std::vector<llvm::Instruction*> places;
    for (const llvm::CallInst* marker : markers) {
      llvm::Loop* loop = loops_.getLoopFor(marker->getParent());
      for (; loop != nullptr && seen.insert(loop).second; loop = loop->getParentLoop()) {
        if (most_rounds(*loop) == kUnbounded) places.push_back(loop->getHeader()->getFirstNonPHI());
      }
    }
    return places;
  }

 private:
  u64 most_rounds(const llvm::Loop& loop) {
    const u64 own = evolution_.getSmallConstantMaxTripCount(&loop);
    if (own == 0 || llvm::any_of(loop.blocks(), calls_program_code)) return kUnbounded;
    u64 inner = 1;
    for (const llvm::Loop* nested : loop) inner = std::max(inner, most_rounds(*nested));
    return std::min(own * inner, kUnbounded);
  }

  // Short loops would multiply across such calls.
  static bool calls_program_code(const llvm::BasicBlock* block) {
    return llvm::any_of(*block, [](const llvm::Instruction& instruction) {
      const auto* call = llvm::dyn_cast<llvm::CallInst>(&instruction);
      if (call == nullptr || call->isInlineAsm()) return false;
      return call->getCalledFunction() == nullptr || !call->getCalledFunction()->isDeclaration();
    });
  }

  llvm::Function& function_;
  llvm::TargetLibraryInfoImpl library_;
  llvm::TargetLibraryInfo library_view_;
  llvm::AssumptionCache assumptions_;
  llvm::DominatorTree dominators_;
  llvm::LoopInfo loops_;
  llvm::ScalarEvolution evolution_;
};

void count_round(llvm::Instruction* before, llvm::Value* execution) {
  llvm::IRBuilder<> builder(before);
  llvm::Value* counter =
      address_in(builder, execution, offsetof(Execution, guard) + offsetof(Guard, rounds_left),
                 builder.getInt32Ty());
  llvm::Value* left = builder.CreateSub(builder.CreateLoad(builder.getInt32Ty(), counter, true),
                                        builder.getInt32(1));
  builder.CreateStore(left, counter, true);
  builder.SetInsertPoint(llvm::SplitBlockAndInsertIfThen(
      builder.CreateIsNull(left), before, false,
      llvm::MDBuilder(before->getContext()).createBranchWeights(1, Guard::kRoundsBetweenChecks)));
  builder.CreateCall(before->getModule()->getOrInsertFunction(kTimeGuard, builder.getVoidTy(),
                                                              byte_pointer(builder.getContext())),
                     builder.CreateBitCast(execution, byte_pointer(builder.getContext())));
}

void guard_loops(llvm::Function& function, const Markers& markers, bool analyse) {
  // An argument is at hand everywhere, where the marker's own operand may not be.
  llvm::Value* execution = markers.front()->getArgOperand(0)->stripPointerCasts();
  if (analyse && llvm::isa<llvm::Argument>(execution)) {
    for (llvm::Instruction* place : LoopSurvey(function).places_to_count(markers)) {
      count_round(place, execution);
    }
  } else {
    for (llvm::CallInst* marker : markers) count_round(marker, marker->getArgOperand(0));
  }
  for (llvm::CallInst* marker : markers) marker->eraseFromParent();
}

// Gives `body`'s name to a function that hands it to the runtime's `runner`.
void run_through(llvm::Function& body, const char* runner) {
  llvm::Module& module = *body.getParent();
  auto* exported = llvm::Function::Create(body.getFunctionType(), body.getLinkage(), "", module);
  exported->takeName(&body);
  exported->setDSOLocal(true);
  exported->setDoesNotThrow();
  body.setName("guarded");
  body.setLinkage(llvm::GlobalValue::InternalLinkage);
  // A timer knows its callback by the exported address.
  body.replaceUsesWithIf(exported, [](llvm::Use& use) {
    const auto* call = llvm::dyn_cast<llvm::CallInst>(use.getUser());
    return call == nullptr || !call->isCallee(&use);
  });

  llvm::IRBuilder<> builder(llvm::BasicBlock::Create(module.getContext(), "entry", exported));
  std::vector<llvm::Value*> arguments;
  for (llvm::Argument& argument : exported->args()) arguments.push_back(&argument);
  arguments.push_back(&body);
  std::vector<llvm::Type*> types = body.getFunctionType()->params();
  types.push_back(body.getType());
  builder.CreateRet(
      builder.CreateCall(module.getOrInsertFunction(
                             runner, llvm::FunctionType::get(builder.getInt64Ty(), types, false)),
                         arguments));
}

bool is_called(const llvm::Module& module, const char* name) {
  const llvm::Function* function = module.getFunction(name);
  return function != nullptr && !function->use_empty();
}

void collect_fills(llvm::Constant& value, std::vector<llvm::Instruction*>& fills) {
  for (llvm::User* user : value.users()) {
    if (auto* expression = llvm::dyn_cast<llvm::ConstantExpr>(user))
      collect_fills(*expression, fills);
    if (auto* fill = llvm::dyn_cast<llvm::MemSetInst>(user)) fills.push_back(fill);
  }
}

}  // namespace

void place_guards(llvm::Module& module, bool analyse) {
  llvm::MapVector<llvm::Function*, Markers> marked;
  if (llvm::Function* marker = module.getFunction(kLoopMarker)) {
    for (llvm::User* user : marker->users()) {
      auto* call = llvm::cast<llvm::CallInst>(user);
      marked[call->getFunction()].push_back(call);
    }
  }
  for (const auto& [function, markers] : marked) guard_loops(*function, markers, analyse);
  if (!is_called(module, kTimeGuard) && !is_called(module, kRecursionGuard)) return;

  std::vector<llvm::Function*> callbacks;
  for (llvm::Function& function : module) {
    if (protocol::callback_index(function.getName())) callbacks.push_back(&function);
  }
  for (llvm::Function* callback : callbacks) run_through(*callback, "xb_guard_run_callback");
  run_through(*module.getFunction(protocol::kEntrySymbol), "xb_guard_run");
}

void remove_filler(llvm::Module& module) {
  llvm::GlobalVariable* filler = module.getGlobalVariable(kFillerMarker);
  if (filler == nullptr) return;
  std::vector<llvm::Instruction*> fills;
  collect_fills(*filler, fills);
  for (llvm::Instruction* fill : fills) fill->eraseFromParent();
  filler->replaceAllUsesWith(llvm::Constant::getNullValue(filler->getType()));
  filler->eraseFromParent();
}

}  // namespace xb::jit
