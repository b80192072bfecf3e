#include "jit/scout/scout.hpp"

#include <llvm/Analysis/ValueTracking.h>
#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/IntrinsicInst.h>
#include <llvm/IR/Module.h>
#include <llvm/Transforms/Utils/Cloning.h>
#include <llvm/Transforms/Utils/Local.h>

#include "protocol/native_object.hpp"
#include "runtime/maps/prefetch.hpp"

// The scout is as safe as the program. It follows a path that the verifier has checked, and stops
// at whatever it may not do. It skips only writes to packets and map values, of whose contents the
// verifier assumes nothing. Every loop has a marker, which is a call, so the scout ends.
namespace xb::jit {
namespace {

// In IR instructions. Subprograms beyond it are not entered.
constexpr u32 kScoutInliningBudget = 100'000;
constexpr u32 kStepArgument = 2;

enum class Treatment { keep, skip, prefetch, stop };

bool has_large_hash_map(const protocol::CompileJob& job) {
  return llvm::any_of(job.maps, [](const protocol::CompiledMap& map) {
    // A template says nothing of the size of the maps that match it.
    return runtime::is_worth_prefetching(map.shape) ||
           (map.inner && runtime::structure_of(*map.inner) == runtime::Structure::hash);
  });
}

llvm::StringRef name_of_callee(const llvm::CallBase& call) {
  const llvm::Function* callee = call.getCalledFunction();
  return callee != nullptr ? callee->getName() : "";
}

// The lifter tags a write with the one region that it can reach.
Treatment treatment_of_write(const llvm::Instruction& write, const llvm::Value* address) {
  if (llvm::isa<llvm::AllocaInst>(llvm::getUnderlyingObject(address))) return Treatment::keep;
  const llvm::MDNode* tag = write.getMetadata(llvm::LLVMContext::MD_tbaa);
  if (tag == nullptr) return Treatment::stop;
  const auto* type = llvm::cast<llvm::MDNode>(tag->getOperand(0));
  const llvm::StringRef region = llvm::cast<llvm::MDString>(type->getOperand(0))->getString();
  if (region == "stack") return Treatment::keep;
  return region == "map" || region == "packet" ? Treatment::skip : Treatment::stop;
}

Treatment treatment_of_call(const llvm::CallBase& call) {
  if (const auto* fill = llvm::dyn_cast<llvm::MemIntrinsic>(&call)) {
    const bool to_stack = llvm::isa<llvm::AllocaInst>(llvm::getUnderlyingObject(fill->getDest()));
    return to_stack ? Treatment::keep : Treatment::stop;
  }
  if (llvm::isa<llvm::IntrinsicInst>(call)) {
    return call.isLifetimeStartOrEnd() || !call.mayHaveSideEffects() ? Treatment::keep
                                                                     : Treatment::stop;
  }
  const llvm::StringRef name = name_of_callee(call);
  // The lifter's copies for inner maps have a suffix.
  if (name.split('.').first == "xb_map_lookup_elem") return Treatment::prefetch;
  if (name == "xb_get_smp_processor_id" || name == "xb_xdp_get_buff_len") return Treatment::keep;
  return name.startswith("xb_ktime_") ? Treatment::skip : Treatment::stop;
}

Treatment treatment_of(const llvm::Instruction& instruction) {
  if (const auto* store = llvm::dyn_cast<llvm::StoreInst>(&instruction))
    return treatment_of_write(*store, store->getPointerOperand());
  if (const auto* call = llvm::dyn_cast<llvm::CallBase>(&instruction))
    return treatment_of_call(*call);
  // The verifier knows what an atomic operation returns from the stack, but not from a map.
  if (const auto* atomic = llvm::dyn_cast<llvm::AtomicRMWInst>(&instruction))
    return treatment_of_write(*atomic, atomic->getPointerOperand());
  return llvm::isa<llvm::LoadInst>(instruction) || !instruction.mayWriteToMemory()
             ? Treatment::keep
             : Treatment::stop;
}

void inline_subprograms(llvm::Function& scout) {
  std::vector<llvm::CallBase*> calls;
  for (llvm::Instruction& instruction : llvm::instructions(scout)) {
    if (auto* call = llvm::dyn_cast<llvm::CallBase>(&instruction)) calls.push_back(call);
  }
  u32 inlined = 0;
  for (size_t next = 0; next < calls.size(); ++next) {
    if (!name_of_callee(*calls[next]).startswith("function.")) continue;
    inlined += calls[next]->getCalledFunction()->getInstructionCount();
    if (inlined > kScoutInliningBudget) return;
    llvm::InlineFunctionInfo info;
    llvm::InlineFunction(*calls[next], info);
    calls.insert(calls.end(), info.InlinedCallSites.begin(), info.InlinedCallSites.end());
  }
}

// Leaves the scout just before `instruction` if the condition holds.
void leave_if(llvm::Value* condition, llvm::Instruction& instruction) {
  llvm::BasicBlock* before = instruction.getParent();
  llvm::BasicBlock* after = before->splitBasicBlock(&instruction);
  before->getTerminator()->eraseFromParent();
  auto* exit = llvm::BasicBlock::Create(before->getContext(), "leave", before->getParent());
  llvm::IRBuilder<> builder(exit);
  builder.CreateRet(builder.getInt64(0));
  llvm::BranchInst::Create(exit, after, condition, before);
}

void prefetch_for(llvm::CallBase& lookup) {
  llvm::Function* prefetch = lookup.getModule()->getFunction("xb_map_prefetch");
  llvm::IRBuilder<> builder(&lookup);
  std::vector<llvm::Value*> arguments;
  for (llvm::Value* argument : lookup.args()) {
    arguments.push_back(
        builder.CreateBitCast(argument, prefetch->getArg(arguments.size())->getType()));
  }
  arguments.push_back(lookup.getFunction()->getArg(kStepArgument));
  llvm::CallInst* done = builder.CreateCall(prefetch, arguments);
  done->addFnAttr(llvm::Attribute::AlwaysInline);
  leave_if(builder.CreateIsNotNull(done), lookup);
}

void skip(llvm::Instruction& instruction) {
  if (!instruction.use_empty()) {
    instruction.replaceAllUsesWith(llvm::Constant::getNullValue(instruction.getType()));
  }
  instruction.eraseFromParent();
}

std::vector<llvm::Instruction*> instructions_to(Treatment treatment, llvm::Function& scout) {
  std::vector<llvm::Instruction*> found;
  for (llvm::Instruction& instruction : llvm::instructions(scout)) {
    if (treatment_of(instruction) == treatment) found.push_back(&instruction);
  }
  // Splitting a block moves all that follows, so the last goes first.
  std::reverse(found.begin(), found.end());
  return found;
}

}  // namespace

void add_scout(llvm::Module& module, const protocol::CompileJob& job) {
  if (job.context != runtime::Context::xdp || !has_large_hash_map(job)) return;
  llvm::ValueToValueMapTy values;
  llvm::Function& scout = *llvm::CloneFunction(module.getFunction(protocol::kEntrySymbol), values);
  scout.setName(protocol::kScoutSymbol);
  inline_subprograms(scout);

  for (llvm::Instruction* instruction : instructions_to(Treatment::stop, scout)) {
    leave_if(llvm::ConstantInt::getTrue(module.getContext()), *instruction);
  }
  llvm::removeUnreachableBlocks(scout);
  for (llvm::Instruction* instruction : instructions_to(Treatment::skip, scout)) skip(*instruction);

  const std::vector<llvm::Instruction*> lookups = instructions_to(Treatment::prefetch, scout);
  if (lookups.empty()) return scout.eraseFromParent();
  for (llvm::Instruction* lookup : lookups) prefetch_for(llvm::cast<llvm::CallBase>(*lookup));
  // With no verdict to compute, little is left but the way to the key.
  for (llvm::BasicBlock& block : scout) {
    if (auto* leave = llvm::dyn_cast<llvm::ReturnInst>(block.getTerminator())) {
      leave->setOperand(0, llvm::Constant::getNullValue(scout.getReturnType()));
    }
  }
}

}  // namespace xb::jit
