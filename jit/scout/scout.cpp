#include "jit/scout/scout.hpp"

#include <llvm/Analysis/ValueTracking.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/MDBuilder.h>
#include <llvm/IR/Module.h>
#include <llvm/Transforms/Utils/BasicBlockUtils.h>
#include <llvm/Transforms/Utils/Cloning.h>

#include "base/versions/llvm.hpp"
#include "jit/ir.hpp"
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
using runtime::Probe;

// In IR instructions. Subprograms beyond it are not entered.
constexpr u32 kScoutInliningBudget = 100'000;
// Of all loops together, for one frame.
constexpr u32 kMostLoopRounds = 64;
constexpr const char* kGuessPrefix = "guess.";
// For one frame, at a lookup that lies in a loop.
constexpr u32 kMostProbes = 2;
constexpr u32 kFirstRoundsForEachLater = 16;

enum ScoutArgument : u32 { kExecution, kBurst, kRound, kMeanwhile, kMeanwhileArgument };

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
    llvm::Type* pointer = byte_pointer(builder_.getContext());
    scout_ = llvm::Function::Create(
        llvm::FunctionType::get(
            builder_.getInt8Ty(),
            {pointer, pointer, builder_.getInt32Ty(), meanwhile_type()->getPointerTo(), pointer},
            false),
        llvm::GlobalValue::ExternalLinkage,
        quick_ ? protocol::kQuickScoutSymbol : protocol::kScoutSymbol, module);
    scout_->setDSOLocal(true);
  }

  // Whether a later round can get past the lookups of the first.
  [[nodiscard]] bool has_later_rounds() const { return has_later_rounds_; }

  // A quick scout that guesses nothing is the first round alone, in tighter code.
  void write(bool even_without_guesses) {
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
    if (stages.empty() || (glances.empty() && !even_without_guesses))
      return scout_->eraseFromParent();
    for (Instruction* instruction : instructions_to(Treatment::skip)) skip(*instruction);
    for (Instruction* call : glances) {
      quick_ ? guess(*llvm::cast<CallInst>(call)) : glance(*llvm::cast<CallInst>(call));
    }
    for (Instruction* marker : instructions_to(Treatment::count_round)) count_round(*marker);
    for (const Stage& stage : stages) write_stage(stage);
  }

 private:
  llvm::FunctionType* meanwhile_type() {
    return llvm::FunctionType::get(builder_.getVoidTy(), {byte_pointer(builder_.getContext())},
                                   false);
  }

  // Leaves the builder after the loop. `body` gets each value, and the block that goes to the next.
  template <typename Advance, typename Body>
  void write_loop(Value* first, Value* end, Advance advance, Body body) {
    Value* variable = allocate(builder_, first->getType(), "index");
    builder_.CreateStore(first, variable);
    BasicBlock* test = builder_.GetInsertBlock()->splitBasicBlock(builder_.GetInsertPoint());
    BasicBlock* after = test->splitBasicBlock(test->begin());
    BasicBlock* inside = new_block("each");
    BasicBlock* next = new_block("next");
    test->getTerminator()->eraseFromParent();
    builder_.SetInsertPoint(test);
    Value* index = builder_.CreateLoad(first->getType(), variable);
    builder_.CreateCondBr(builder_.CreateICmpNE(index, end), inside, after);
    builder_.SetInsertPoint(next);
    builder_.CreateStore(advance(index), variable);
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
    count = builder_.CreateZExt(count, builder_.getInt64Ty());
    Value* result = builder_.CreateTrunc(read(goes_on_), builder_.getInt8Ty());
    builder_.CreateRet(result);
    end_ = llvm::cast<Instruction>(llvm::cast<Instruction>(result)->getOperand(0));
    builder_.SetInsertPoint(end_);

    CallInst* program = nullptr;
    const auto advance = [&](Value* index) {
      return builder_.CreateAdd(index, builder_.getInt64(1));
    };
    write_loop(builder_.getInt64(0), count, advance, [&](Value* index, BasicBlock* next) {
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
    builder_.CreateCall(meanwhile_type(), scout_->getArg(kMeanwhile),
                        {scout_->getArg(kMeanwhileArgument)});
    return program;
  }

  void inline_program(CallInst* program) {
    own_.erase(program);
    std::vector<llvm::CallBase*> calls{program};
    u32 inlined = 0;
    for (size_t next = 0; next < calls.size(); ++next) {
      const llvm::Function* callee = calls[next]->getCalledFunction();
      if (callee == nullptr || (next != 0 && !name_starts_with(*callee, "function."))) continue;
      inlined += callee->getInstructionCount();
      if (inlined > kScoutInliningBudget) return;
      llvm::InlineFunctionInfo info;
      versions::inline_without_lifetimes(*calls[next], info);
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
                     {map, lookup.getArgOperand(kKey), hints_for(lookup), frame_index_});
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
    Value* passed = increment(passed_);
    Value* round = quick_ ? passed : scout_->getArg(kRound);
    Value* keys_are_new =
        quick_ ? builder_.getFalse()
               : builder_.CreateICmpEQ(round, builder_.getInt32(runtime::kRoundForNewKeys));
    builder_.CreateCondBr(
        builder_.CreateOr(builder_.CreateICmpEQ(passed, round), keys_are_new), prefetch,
        passing == Treatment::stop ? next_frame_ : rest,
        llvm::MDBuilder(module_.getContext()).createBranchWeights(kFirstRoundsForEachLater, 1));
    builder_.SetInsertPoint(prefetch);
    if (passing == Treatment::glance) {
      builder_.SetInsertPoint(
          builder_.CreateCondBr(builder_.CreateAnd(keys_are_new, builder_.CreateIsNull(passed)),
                                miss_in(call, *prefetch), next_frame_));
    } else {
      builder_.SetInsertPoint(builder_.CreateBr(next_frame_));
    }
    if (passing != Treatment::stop) {
      builder_.CreateStore(builder_.getInt32(1), goes_on_);
      has_later_rounds_ = true;
    }
    if (mark.ahead == runtime::Ahead::route) {
      call_runtime(builder_, "xb_prefetch_route",
                   {call.getArgOperand(1), call.getArgOperand(2), call.getArgOperand(3)});
    } else {
      write_prefetches(call, mark.shape);
    }
    if (passing == Treatment::skip || passing == Treatment::stop) skip(call);
    if (passing == Treatment::glance) glance(call);
  }

  // Splits off what follows `lookup`, for `from` to go to as if the key were absent.
  static BasicBlock* miss_in(CallInst& lookup, BasicBlock& from) {
    BasicBlock* after = lookup.getParent()->splitBasicBlock(lookup.getNextNode());
    auto* found = llvm::PHINode::Create(lookup.getType(), 2, "found", &after->front());
    lookup.replaceAllUsesWith(found);
    found->addIncoming(&lookup, lookup.getParent());
    found->addIncoming(llvm::Constant::getNullValue(lookup.getType()), &from);
    return after;
  }

  // The first step goes where the builder is, and each later one in a loop of its own at the end.
  void write_prefetches(CallInst& call, const CommonShape& shape) {
    Value* map = call.getArgOperand(kMap);
    const bool varies = !llvm::isa<llvm::Constant>(map);
    llvm::Type* pointer = byte_pointer(builder_.getContext());
    llvm::IRBuilder<> at_start(scout_->getEntryBlock().getTerminator());
    Value* probes =
        allocate_bytes(at_start, sizeof(Probe) * runtime::kBurstSize * kMostProbes, "probes");
    Value* end = allocate(at_start, pointer, "end");
    at_start.CreateStore(probes, end);
    const auto after = [&](Value* probe) {
      return builder_.CreateConstGEP1_64(builder_.getInt8Ty(), probe, sizeof(Probe));
    };
    const auto map_in = [&](Value* probe) {
      return address_in(builder_, probe, offsetof(Probe, map), map->getType());
    };
    const auto index_in = [&](Value* probe) {
      return address_in(builder_, probe, offsetof(Probe, frame_index), builder_.getInt32Ty());
    };

    Value* probe = builder_.CreateLoad(pointer, end);
    builder_.CreateStore(after(probe), end);
    if (varies) builder_.CreateStore(map, map_in(probe));
    if (is_plain_hash(shape))
      builder_.CreateStore(builder_.CreateTrunc(frame_index_, builder_.getInt32Ty()),
                           index_in(probe));
    call_runtime(builder_, "xb_prefetch_first",
                 {with_known_shape(builder_, map, call), call.getArgOperand(kKey), probe});
    for (u32 step = 1; step <= runtime::later_prefetch_steps(*assumed_shape(shape)); ++step) {
      builder_.SetInsertPoint(end_);
      write_loop(probes, builder_.CreateLoad(pointer, end), after,
                 [&](Value* each, BasicBlock* /*next*/) {
                   Value* probed = varies ? builder_.CreateLoad(map->getType(), map_in(each)) : map;
                   call_runtime(builder_, "xb_prefetch_next",
                                {with_known_shape(builder_, probed, call), each,
                                 builder_.getInt32(step), hints_for(call)});
                 });
    }
  }

  Value* hints_for(const CallInst& lookup) {
    const u32 number = hints_.number_for(*HelperMark::of(lookup)).value_or(runtime::kMostHints);
    const u64 row = offsetof(runtime::Burst, hints) + number * sizeof(runtime::HintRow);
    return address_in(builder_, scout_->getArg(kBurst), static_cast<i64>(row),
                      builder_.getInt8Ty());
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
  bool has_later_rounds_ = false;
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
  ScoutWriter thorough(module, hints, ScoutWriter::Kind::thorough);
  thorough.write(true);
  ScoutWriter(module, hints, ScoutWriter::Kind::quick).write(thorough.has_later_rounds());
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
      if (name_starts_with(*object, kGuessPrefix)) load->setVolatile(false);
      if (load->use_empty()) load->eraseFromParent();
    }
  }
}

}  // namespace xb::jit
