#include "jit/optimise/optimise.hpp"

#include <fmt/format.h>
#include <llvm-c/Error.h>
#include <llvm-c/Transforms/PassBuilder.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/Instructions.h>
#include <llvm/IR/Module.h>

#include "base/scope_guard.hpp"
#include "base/versions/llvm.hpp"
#include "jit/burst/burst.hpp"
#include "jit/burst/repeat.hpp"
#include "jit/lift/conventions.hpp"
#include "jit/merge/copies.hpp"
#include "jit/merge/forward.hpp"
#include "jit/merge/gather.hpp"
#include "jit/merge/loads_first.hpp"
#include "jit/merge/recurrences.hpp"
#include "jit/optimise/guards.hpp"
#include "jit/optimise/paths.hpp"
#include "jit/scout/scout.hpp"

namespace xb::jit {
namespace {

using protocol::Effort;

constexpr size_t kMostInstructionsAtFullEffort = 20'000;
constexpr size_t kMostInstructionsAtReducedEffort = 200'000;
// In IR instructions, with every call expanded.
constexpr u64 kLargestFlattenedFunction = 30'000;

// The lifter leaves dead casts of stack addresses, which would keep the frame in memory.
constexpr const char* kCleanUp = "globaldce,function(mem2reg,adce)";
constexpr const char* kReduced = "function(sroa,early-cse,simplifycfg,dce),globaldce";
// LLVM's -O2 up to the vectorisers, which could do nothing with a loop that has a marker.
constexpr const char* kSimplify = "always-inline,function(sroa),thinlto-pre-link<O2>";
constexpr const char* kVectorise =
    "function(dce,loop(loop-idiom,loop-deletion,loop-rotate),loop-vectorize,{combine},"
    "simplifycfg,slp-vectorizer,vector-combine)";
constexpr const char* kFinish =
    "function(loop-unroll<O2>,sroa,early-cse<memssa>,{combine},loop-mssa(licm),dse,instsimplify,"
    "div-rem-pairs,simplifycfg),globaldce";
// Takes the context apart, and removes what the loop does for verdicts that never come.
constexpr const char* kSimplifyLoop =
    "function({combine},sroa,early-cse<memssa>,gvn,jump-threading,correlated-propagation,{combine},"
    "simplifycfg,adce)";

Result<> run_passes(llvm::Module& module, const Target& target, const char* passes) {
  LLVMPassBuilderOptionsRef options = LLVMCreatePassBuilderOptions();
  const ScopeGuard dispose([&] { LLVMDisposePassBuilderOptions(options); });
  auto* machine = reinterpret_cast<LLVMTargetMachineRef>(&target.machine());
  const std::string pipeline =
      fmt::format(fmt::runtime(passes), fmt::arg("combine", versions::kInstCombine));
  LLVMErrorRef error = LLVMRunPasses(llvm::wrap(&module), pipeline.c_str(), machine, options);
  if (error == nullptr) return {};
  char* message = LLVMGetErrorMessage(error);
  const ScopeGuard dispose_message([&] { LLVMDisposeErrorMessage(message); });
  return fail(EINVAL, "LLVM: {}", message);
}

Result<> run_passes_on(llvm::Function& only, const Target& target, const char* passes) {
  llvm::Module& module = *only.getParent();
  for (llvm::Function& function : module) {
    if (&function != &only) function.addFnAttr(llvm::Attribute::OptimizeNone);
  }
  TRY(run_passes(module, target, passes));
  for (llvm::Function& function : module) function.removeFnAttr(llvm::Attribute::OptimizeNone);
  return {};
}

// A frame whose address goes to a subprogram only turns into registers once that is inlined, which
// LLVM's cost model undervalues. So subprograms are inlined wherever the result stays small enough.
class Flattener {
 public:
  void mark(llvm::Module& module) {
    const bool affordable = llvm::all_of(module, [&](const llvm::Function& function) {
      return !is_lifted(function) || flattened_size(function) <= kLargestFlattenedFunction;
    });
    for (llvm::Function& function : module) {
      if (affordable && is_lifted(function)) function.addFnAttr(llvm::Attribute::AlwaysInline);
    }
  }

 private:
  u64 flattened_size(const llvm::Function& function) {
    // Until it is known, the size is too large: that stops at recursion.
    const auto [known, is_new] = sizes_.try_emplace(&function, kLargestFlattenedFunction + 1);
    if (!is_new) return known->second;
    u64 size = 0;
    for (const llvm::Instruction& instruction : llvm::instructions(function)) {
      const auto* call = llvm::dyn_cast<llvm::CallInst>(&instruction);
      const llvm::Function* callee = call != nullptr ? call->getCalledFunction() : nullptr;
      size += callee != nullptr && is_lifted(*callee) ? flattened_size(*callee) : 1;
    }
    return sizes_[&function] = std::min(size, kLargestFlattenedFunction + 1);
  }

  llvm::DenseMap<const llvm::Function*, u64> sizes_;
};

Result<> optimise_fully(llvm::Module& module, const Target& target,
                        const protocol::Levers& levers) {
  release_loads_of_scouts(module);
  if (levers.inline_functions) Flattener().mark(module);
  TRY(run_passes(module, target, kSimplify));
  release_loads_of_scouts(module);
  llvm::for_each(module, keep_paths_apart);
  place_guards(module, true);
  if (levers.forward_stores) llvm::for_each(module, forward_stores);
  if (levers.merge_accesses) {
    release_copies(module);
    llvm::for_each(module, gather_stores);
    TRY(run_passes(module, target, kVectorise));
  }
  TRY(run_passes(module, target, kFinish));
  if (llvm::Function* loop = finish_burst_loop(module))
    TRY(run_passes_on(*loop, target, kSimplifyLoop));
  if (levers.forward_stores) llvm::for_each(module, keep_recurrent_loads_apart);
  if (levers.forward_stores) llvm::for_each(module, put_loads_first);
  if (levers.burst_loop) add_repeat_loop(module);
  return {};
}

}  // namespace

Effort affordable_effort(size_t bpf_instructions, Effort wanted) {
  if (bpf_instructions > kMostInstructionsAtReducedEffort) return Effort::minimal;
  if (bpf_instructions > kMostInstructionsAtFullEffort) return std::max(wanted, Effort::reduced);
  return wanted;
}

Result<> optimise(llvm::Module& module, const Target& target, const protocol::Levers& levers,
                  Effort effort) {
  TRY(run_passes(module, target, kCleanUp));
  if (effort == Effort::full) {
    TRY(optimise_fully(module, target, levers));
  } else {
    if (effort == Effort::reduced) TRY(run_passes(module, target, kReduced));
    place_guards(module, false);
  }
  remove_filler(module);
  return {};
}

}  // namespace xb::jit
