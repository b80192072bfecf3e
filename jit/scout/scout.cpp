#include "jit/scout/scout.hpp"

#include <llvm/Analysis/ValueTracking.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/MDBuilder.h>
#include <llvm/IR/Module.h>
#include <llvm/Transforms/Utils/BasicBlockUtils.h>
#include <llvm/Transforms/Utils/Cloning.h>

#include "jit/scout/hints.hpp"
#include "jit/scout/paths.hpp"
#include "jit/scout/runtime_calls.hpp"
#include "jit/scout/treatment.hpp"
#include "protocol/native_object.hpp"
#include "runtime/burst.hpp"
#include "runtime/maps/prefetch.hpp"

namespace xb::jit {
namespace {

using llvm::BasicBlock, llvm::CallInst, llvm::Instruction, llvm::Value;
using runtime::Execution, runtime::Probe;

// In IR instructions. Subprograms beyond it are not entered.
constexpr u32 kScoutInliningBudget = 100'000;
// Of all loops together, for one frame.
constexpr u32 kMostLoopRounds = 64;
constexpr const char* kGuessPrefix = "guess.";
constexpr u32 kFirstRoundsForEachLater = 16;

enum ScoutArgument : u32 { kExecution, kBurst, kRound };

bool is_scout(const llvm::Function& function) {
  return function.getName() == protocol::kScoutSymbol ||
         function.getName() == protocol::kQuickScoutSymbol;
}

bool has_call_to_stage(const llvm::Module& module) {
  return llvm::any_of(module, [](const llvm::Function& function) {
    return llvm::any_of(llvm::instructions(function), [](const Instruction& instruction) {
      return HelperMark::of(instruction) && treatment_of(instruction) == Treatment::stage;
    });
  });
}

// Writes the loop over the frames with a copy of the program in it, and then strips that copy.
class ScoutWriter {
 public:
  // A quick scout takes every key of a small hash map to be there, with a value of zeros.
  enum class Kind { thorough, quick };

  ScoutWriter(llvm::Module& module, Hints& hints, Kind kind)
      : module_(module), builder_(module.getContext()), hints_(hints), quick_(kind == Kind::quick) {
    llvm::Type* pointer = builder_.getInt8PtrTy();
    scout_ = llvm::Function::Create(
        llvm::FunctionType::get(builder_.getInt8Ty(), {pointer, pointer, builder_.getInt32Ty()},
                                false),
        llvm::GlobalValue::ExternalLinkage,
        quick_ ? protocol::kQuickScoutSymbol : protocol::kScoutSymbol, module);
    scout_->setDSOLocal(true);
  }

  void write() {
    CallInst* program = write_frame_loop();
    for (const Instruction& instruction : llvm::instructions(*scout_)) own_.insert(&instruction);
    inline_program(program);
    for (Instruction* instruction : instructions_to(Treatment::stop)) leave_before(*instruction);
    llvm::EliminateUnreachableBlocks(*scout_);

    // Each call to stage begins a block.
    std::vector<BasicBlock*> starts;
    for (Instruction* call : instructions_to(Treatment::stage)) {
      starts.push_back(call->getParent()->splitBasicBlock(call));
    }
    const std::vector<Stage> stages =
        keep_paths_to(starts, *frame_, *next_frame_, quick_ ? 1 : runtime::kMostScoutRounds);
    const std::vector<Instruction*> glances = instructions_to(Treatment::glance);
    if (stages.empty() || (quick_ && glances.empty())) return scout_->eraseFromParent();
    for (Instruction* instruction : instructions_to(Treatment::skip)) skip(*instruction);
    for (Instruction* call : glances) {
      quick_ ? guess(*llvm::cast<CallInst>(call)) : glance(*llvm::cast<CallInst>(call));
    }
    for (Instruction* marker : instructions_to(Treatment::count_round)) count_round(*marker);
    for (const Stage& stage : stages) write_stage(stage);
  }

 private:
  // Leaves the builder after the loop. `body` gets the index, and the block that goes to the next.
  template <typename Body>
  void write_loop(Value* count, Body body) {
    Value* variable = allocate(builder_, builder_.getInt32Ty(), "index");
    builder_.CreateStore(builder_.getInt32(0), variable);
    BasicBlock* test = builder_.GetInsertBlock()->splitBasicBlock(builder_.GetInsertPoint());
    BasicBlock* after = test->splitBasicBlock(test->begin());
    BasicBlock* inside = new_block("each");
    BasicBlock* next = new_block("next");
    test->getTerminator()->eraseFromParent();
    builder_.SetInsertPoint(test);
    Value* index = read(variable);
    builder_.CreateCondBr(builder_.CreateICmpULT(index, count), inside, after);
    builder_.SetInsertPoint(next);
    increment(variable);
    builder_.CreateBr(test);
    builder_.SetInsertPoint(llvm::BranchInst::Create(next, inside));
    body(index, next);
    builder_.SetInsertPoint(&after->front());
  }

  CallInst* write_frame_loop() {
    builder_.SetInsertPoint(new_block("entry"));
    Value* context = allocate_bytes(builder_, sizeof(runtime::XdpFrame), "context");
    passed_ = new_counter("passed");
    loop_rounds_ = new_counter("rounds");
    goes_on_ = new_counter("more");
    Value* count = read(address_in(builder_, scout_->getArg(kBurst),
                                   offsetof(runtime::Burst, count), builder_.getInt32Ty()));
    Value* result = builder_.CreateTrunc(read(goes_on_), builder_.getInt8Ty());
    builder_.CreateRet(result);
    end_ = llvm::cast<Instruction>(llvm::cast<Instruction>(result)->getOperand(0));
    builder_.SetInsertPoint(end_);

    CallInst* program = nullptr;
    write_loop(count, [&](Value* index, BasicBlock* next) {
      frame_ = builder_.GetInsertBlock();
      frame_index_ = index;
      next_frame_ = next;
      builder_.CreateStore(builder_.getInt32(0), passed_);
      builder_.CreateStore(builder_.getInt32(0), loop_rounds_);
      call_runtime(builder_, "xb_describe_frame", {scout_->getArg(kBurst), index, context});
      llvm::Function* entry = module_.getFunction(protocol::kEntrySymbol);
      std::vector<Value*> arguments{scout_->getArg(kExecution),
                                    coerce(builder_, context, builder_.getInt64Ty())};
      arguments.resize(entry->arg_size(), builder_.getInt64(0));
      program = builder_.CreateCall(entry, arguments);
    });
    return program;
  }

  void inline_program(CallInst* program) {
    own_.erase(program);
    std::vector<llvm::CallBase*> calls{program};
    u32 inlined = 0;
    for (size_t next = 0; next < calls.size(); ++next) {
      const llvm::Function* callee = calls[next]->getCalledFunction();
      if (callee == nullptr || (next != 0 && !callee->getName().startswith("function."))) continue;
      inlined += callee->getInstructionCount();
      if (inlined > kScoutInliningBudget) return;
      llvm::InlineFunctionInfo info;
      llvm::InlineFunction(*calls[next], info, nullptr, false);
      calls.insert(calls.end(), info.InlinedCallSites.begin(), info.InlinedCallSites.end());
    }
  }

  std::vector<Instruction*> instructions_to(Treatment treatment) {
    std::vector<Instruction*> found;
    for (Instruction& instruction : llvm::instructions(*scout_)) {
      if (!own_.contains(&instruction) && treatment_of(instruction) == treatment) {
        found.push_back(&instruction);
      }
    }
    // Splitting a block moves all that follows, so the last goes first.
    std::reverse(found.begin(), found.end());
    return found;
  }

  // Leaves the builder at the end of a block that has no terminator, and returns what followed.
  BasicBlock* cut_before(Instruction& instruction) {
    BasicBlock* before = instruction.getParent();
    BasicBlock* after = before->splitBasicBlock(&instruction);
    before->getTerminator()->eraseFromParent();
    builder_.SetInsertPoint(before);
    return after;
  }

  void leave_before(Instruction& instruction) {
    cut_before(instruction);
    builder_.CreateBr(next_frame_);
  }

  static void skip(Instruction& instruction) {
    if (!instruction.use_empty()) {
      instruction.replaceAllUsesWith(llvm::Constant::getNullValue(instruction.getType()));
    }
    instruction.eraseFromParent();
  }

  void glance(CallInst& lookup) {
    builder_.SetInsertPoint(&lookup);
    Value* map = with_known_shape(builder_, lookup.getArgOperand(kMap), lookup);
    CallInst* found =
        call_runtime(builder_, "xb_scout_lookup",
                     {map, lookup.getArgOperand(kKey), hint_for(lookup, frame_index_)});
    lookup.replaceAllUsesWith(found);
    lookup.eraseFromParent();
  }

  // The verifier has allowed for any value.
  void guess(CallInst& lookup) {
    const u32 size = round_up(*HelperMark::of(lookup)->shape.value_size(), sizeof(u64));
    auto* type = llvm::ArrayType::get(builder_.getInt8Ty(), size);
    auto* zeros = llvm::cast<llvm::GlobalVariable>(
        module_.getOrInsertGlobal(kGuessPrefix + std::to_string(size), type));
    zeros->setInitializer(llvm::Constant::getNullValue(type));
    zeros->setConstant(true);
    zeros->setAlignment(llvm::Align(sizeof(u64)));
    lookup.replaceAllUsesWith(llvm::ConstantExpr::getBitCast(zeros, lookup.getType()));
    lookup.eraseFromParent();
  }

  void count_round(Instruction& marker) {
    BasicBlock* after = cut_before(marker);
    Value* rounds = increment(loop_rounds_);
    builder_.CreateCondBr(builder_.CreateICmpULT(rounds, builder_.getInt32(kMostLoopRounds)), after,
                          next_frame_);
    marker.eraseFromParent();
  }

  // The round that has come for this call prefetches and goes to the next frame. Later ones pass.
  void write_stage(const Stage& stage) {
    auto& call = llvm::cast<CallInst>(stage.block->front());
    const HelperMark mark = *HelperMark::of(call);
    const Treatment passing = stage.leads_on ? treatment_in_passing(mark) : Treatment::stop;
    BasicBlock* rest = cut_before(call);
    BasicBlock* prefetch = new_block("prefetch");
    builder_.CreateCondBr(
        quick_ ? builder_.getTrue()
               : builder_.CreateICmpEQ(increment(passed_), scout_->getArg(kRound)),
        prefetch, passing == Treatment::stop ? next_frame_ : rest,
        llvm::MDBuilder(module_.getContext()).createBranchWeights(kFirstRoundsForEachLater, 1));
    builder_.SetInsertPoint(llvm::BranchInst::Create(next_frame_, prefetch));
    if (passing != Treatment::stop) builder_.CreateStore(builder_.getInt32(1), goes_on_);
    if (mark.ahead == runtime::Ahead::route) {
      call_runtime(builder_, "xb_prefetch_route",
                   {call.getArgOperand(1), call.getArgOperand(2), call.getArgOperand(3)});
    } else {
      write_prefetches(call, mark.shape);
    }
    if (passing == Treatment::skip || passing == Treatment::stop) skip(call);
    if (passing == Treatment::glance) glance(call);
  }

  // The first step goes where the builder is, and each later one in a loop of its own at the end.
  void write_prefetches(CallInst& call, const CommonShape& shape) {
    Value* map = call.getArgOperand(kMap);
    const bool varies = !llvm::isa<llvm::Constant>(map);
    Value* count = new_counter("probed");
    llvm::Type* probe_type = llvm::ArrayType::get(builder_.getInt8Ty(), sizeof(Probe));
    llvm::Type* list_type = llvm::ArrayType::get(probe_type, runtime::kBurstSize);
    Value* probes = allocate(builder_, list_type, "probes");
    const auto probe_at = [&](Value* index) {
      return builder_.CreateGEP(
          list_type, probes,
          {builder_.getInt64(0), coerce(builder_, index, builder_.getInt64Ty())});
    };
    const auto map_in = [&](Value* probe) {
      return address_in(builder_, probe, offsetof(Probe, map), map->getType());
    };
    const auto index_in = [&](Value* probe) {
      return address_in(builder_, probe, offsetof(Probe, frame_index), builder_.getInt32Ty());
    };

    Value* probe = probe_at(increment(count));
    if (varies) builder_.CreateStore(map, map_in(probe));
    if (is_plain_hash(shape)) builder_.CreateStore(frame_index_, index_in(probe));
    call_runtime(builder_, "xb_prefetch_first",
                 {with_known_shape(builder_, map, call), call.getArgOperand(kKey), probe});
    for (u32 step = 1; step <= runtime::later_prefetch_steps(*assumed_shape(shape)); ++step) {
      builder_.SetInsertPoint(end_);
      write_loop(read(count), [&](Value* index, BasicBlock* /*next*/) {
        Value* each = probe_at(index);
        Value* probed = varies ? builder_.CreateLoad(map->getType(), map_in(each)) : map;
        Value* frame = is_plain_hash(shape) ? read(index_in(each)) : builder_.getInt32(0);
        call_runtime(builder_, "xb_prefetch_next",
                     {with_known_shape(builder_, probed, call), each, builder_.getInt32(step),
                      hint_for(call, frame)});
      });
    }
  }

  Value* hint_for(const CallInst& lookup, Value* frame_index) {
    const u32 number = hints_.number_for(*HelperMark::of(lookup)).value_or(runtime::kMostHints);
    llvm::Type* hint = builder_.getIntNTy(8 * sizeof(runtime::Hint));
    const u64 row = offsetof(Execution, hints) + number * sizeof(Execution::hints[0]);
    return builder_.CreateGEP(hint, address_in(builder_, scout_->getArg(kExecution), row, hint),
                              coerce(builder_, frame_index, builder_.getInt64Ty()));
  }

  BasicBlock* new_block(const char* name) {
    return BasicBlock::Create(module_.getContext(), name, scout_);
  }
  // It is 0 when the scout starts.
  Value* new_counter(const char* name) {
    llvm::AllocaInst* counter = allocate(builder_, builder_.getInt32Ty(), name);
    llvm::IRBuilder<>(counter->getNextNode()).CreateStore(builder_.getInt32(0), counter);
    return counter;
  }
  Value* read(Value* counter) { return builder_.CreateLoad(builder_.getInt32Ty(), counter); }
  // Returns what it was.
  Value* increment(Value* counter) {
    Value* old = read(counter);
    builder_.CreateStore(builder_.CreateAdd(old, builder_.getInt32(1)), counter);
    return old;
  }

  llvm::Module& module_;
  llvm::IRBuilder<> builder_;
  Hints& hints_;
  bool quick_;
  llvm::Function* scout_;
  llvm::SmallPtrSet<const Instruction*, 32> own_;  // Not the program's.
  BasicBlock* frame_ = nullptr;                    // Where the work on a frame begins.
  BasicBlock* next_frame_ = nullptr;
  Instruction* end_ = nullptr;  // Follows all loops.
  Value* passed_ = nullptr;     // How many stages this frame has passed.
  Value* frame_index_ = nullptr;
  Value* loop_rounds_ = nullptr;
  Value* goes_on_ = nullptr;
};

}  // namespace

void add_scouts(llvm::Module& module, const protocol::CompileJob& job) {
  if (job.context != runtime::Context::xdp || !has_call_to_stage(module)) return;
  Hints hints;
  ScoutWriter(module, hints, ScoutWriter::Kind::thorough).write();
  ScoutWriter(module, hints, ScoutWriter::Kind::quick).write();
  for (llvm::Function& function : module) {
    if (!is_scout(function)) hints.use_in(function);
  }
}

void release_loads_of_scouts(llvm::Module& module) {
  for (llvm::Function& scout : llvm::make_filter_range(module, is_scout)) {
    for (auto& instruction : llvm::make_early_inc_range(llvm::instructions(scout))) {
      auto* load = llvm::dyn_cast<llvm::LoadInst>(&instruction);
      if (load == nullptr) continue;
      const llvm::Value* object = llvm::getUnderlyingObject(load->getPointerOperand());
      if (object->getName().startswith(kGuessPrefix)) load->setVolatile(false);
      if (load->use_empty()) load->eraseFromParent();
    }
  }
}

}  // namespace xb::jit
