#include "jit/lift/function_lifter.hpp"

#include "jit/ir.hpp"
#include "jit/lift/arithmetic.hpp"
#include "jit/lift/conventions.hpp"
#include "jit/lift/markers.hpp"

namespace xb::jit {
namespace {

constexpr u64 kKfuncAddress = 0xffff'ffff'8000'0000;

FrameLayout chosen_layout(const LiftedProgram& lifted, u32 function) {
  FrameLayout layout = lay_out_frame(lifted.analysis, function);
  if (!lifted.levers.split_stack) layout.exposed = layout.size;
  return layout;
}

}  // namespace

using llvm::Value;

FunctionLifter::FunctionLifter(LiftedProgram& lifted, u32 function)
    : lifted_(lifted),
      analysis_(lifted.analysis),
      program_(analysis_.program()),
      index_(function),
      function_(*lifted.functions[function]),
      builder_(llvm::BasicBlock::Create(function_.getContext(), "entry", &function_)),
      state_(*analysis_.entry_of(program_.functions[function].begin)),
      registers_(builder_, state_),
      frame_(builder_, chosen_layout(lifted, function)) {}

Result<> FunctionLifter::lift() {
  const Function& range = program_.functions[index_];
  for (u32 block = range.begin; block < range.end; ++block) {
    if (!analysis_.entry_of(block)) continue;
    blocks_[block] = llvm::BasicBlock::Create(
        function_.getContext(), "insn." + llvm::Twine(program_.blocks[block].begin), &function_);
  }
  lift_prologue();
  for (const auto& reached : blocks_) TRY(lift_block(reached.first));
  return {};
}

void FunctionLifter::lift_prologue() {
  for (u8 index = 1; index <= kArgumentCount; ++index) {
    registers_.set(index, function_.getArg(index));
  }
  registers_.set(kFramePointer, frame_.top());
  if (lifted_.cycles.functions[index_]) {
    call_with(lifted_.symbols.runtime_function(kRecursionGuard), {});
  }
  const u32 first_block = program_.functions[index_].begin;
  const std::vector<u32>& replaced = analysis_.job().replaced_functions;
  const auto found = llvm::find(replaced, program_.blocks[first_block].begin);
  if (found != replaced.end()) divert_to_extension(found - replaced.begin());
  registers_.finish_block();
  builder_.CreateBr(blocks_.at(first_block));
}

Result<> FunctionLifter::lift_block(u32 block) {
  builder_.SetInsertPoint(blocks_.at(block));
  state_ = *analysis_.entry_of(block);
  registers_.start_block();
  if (lifted_.cycles.blocks[block]) mark_loop(builder_);
  const Block& range = program_.blocks[block];
  for (u32 index = range.begin; index < range.end; ++index) {
    const Instruction& instruction = program_.instructions[index];
    State after = state_;
    if (!analysis_.step(instruction, after)) {
      trap();
      builder_.CreateUnreachable();
      return {};
    }
    if (Result<> lifted = lift_instruction(instruction); !lifted) {
      return fail(lifted.error().code, "instruction {}: {}", index, lifted.error().text());
    }
    state_ = std::move(after);
  }
  lift_terminator(program_.instructions[range.end - 1], block);
  return {};
}

Result<> FunctionLifter::lift_instruction(const Instruction& instruction) {
  const auto define = [&](Value* value) {
    registers_.set(instruction.dst, value);
    return Result<>();
  };
  Symbols& symbols = lifted_.symbols;
  switch (instruction.kind) {
    case Kind::arithmetic:
      return define(arithmetic(instruction));
    case Kind::byte_order:
      return define(lift_byte_order(builder_, instruction, registers_.integer(instruction.dst)));
    case Kind::load_constant:
      return define(builder_.getInt64(instruction.immediate));
    case Kind::load_symbol:  // A kfunc, whose address a program takes to see that it exists.
      return define(builder_.getInt64(kKfuncAddress));
    case Kind::load_map:
      return define(symbols.map_descriptor(instruction.target));
    case Kind::load_map_value:
      return define(builder_.CreateConstGEP1_64(
          builder_.getInt8Ty(), symbols.map_memory(instruction.target), instruction.immediate));
    case Kind::load_function:
      return define(
          builder_.CreateBitCast(lifted_.callbacks[program_.function_of(instruction.target)],
                                 byte_pointer(builder_.getContext())));
    case Kind::load:
    case Kind::store:
    case Kind::atomic:
      return lift_access(instruction);
    case Kind::call_helper:
    case Kind::call_kfunc:
      return lift_helper_call(instruction);
    case Kind::load_packet:
      lift_packet_load(instruction);
      return {};
    case Kind::call_function:
      lift_function_call(instruction);
      return {};
    default:
      return {};
  }
}

void FunctionLifter::lift_terminator(const Instruction& last, u32 block) {
  if (last.kind == Kind::exit) {
    builder_.CreateRet(coerce(builder_, registers_.get(0), function_.getReturnType()));
    return;
  }
  registers_.finish_block();
  llvm::BasicBlock* target = last.jumps() ? blocks_.at(program_.block_of[last.target]) : nullptr;
  llvm::BasicBlock* next = last.falls_through() ? blocks_.at(block + 1) : nullptr;
  if (last.kind == Kind::branch) {
    builder_.CreateCondBr(condition(last), target, next);
  } else {
    builder_.CreateBr(target != nullptr ? target : next);
  }
}

Value* FunctionLifter::operand(const Instruction& instruction) {
  return instruction.has_source ? registers_.get(instruction.src)
                                : builder_.getInt64(instruction.immediate);
}

bool FunctionLifter::is_scalar_operand(const Instruction& instruction) const {
  return !instruction.has_source || state_.registers[instruction.src].pointers() == 0;
}

// A pointer that moves by a scalar stays a pointer in the IR too.
Value* FunctionLifter::arithmetic(const Instruction& instruction) {
  const u8 operation = instruction.operation;
  const bool wide = instruction.size == 8;
  if (operation == BPF_MOV && wide && instruction.extends_from == 0) return operand(instruction);

  const auto right = [&] { return coerce(builder_, operand(instruction), builder_.getInt64Ty()); };
  const bool left_is_scalar = state_.registers[instruction.dst].pointers() == 0;
  const bool right_is_scalar = is_scalar_operand(instruction);
  if (wide && !left_is_scalar && right_is_scalar &&
      (operation == BPF_ADD || operation == BPF_SUB)) {
    Value* distance = operation == BPF_ADD ? right() : builder_.CreateNeg(right());
    return builder_.CreateGEP(builder_.getInt8Ty(), registers_.pointer(instruction.dst), distance);
  }
  if (wide && left_is_scalar && !right_is_scalar && operation == BPF_ADD) {
    Value* distance = registers_.integer(instruction.dst);
    return builder_.CreateGEP(builder_.getInt8Ty(), registers_.pointer(instruction.src), distance);
  }
  Value* left = operation == BPF_MOV ? builder_.getInt64(0) : registers_.integer(instruction.dst);
  return lift_operation(builder_, instruction, left, right());
}

Value* FunctionLifter::condition(const Instruction& branch) {
  Value* left = registers_.get(branch.dst);
  Value* right = operand(branch);
  const auto* constant = llvm::dyn_cast<llvm::Constant>(right);
  const bool right_fits =
      right->getType()->isPointerTy() || (constant != nullptr && constant->isNullValue());
  const bool as_pointers = left->getType()->isPointerTy() && right_fits && branch.size == 8 &&
                           branch.operation != BPF_JSET;
  llvm::Type* type = as_pointers ? left->getType() : builder_.getInt64Ty();
  left = coerce(builder_, left, type);
  return lift_condition(builder_, branch, left, coerce(builder_, right, type));
}

llvm::BasicBlock* FunctionLifter::new_block(const llvm::Twine& name) {
  return llvm::BasicBlock::Create(function_.getContext(), name, &function_,
                                  builder_.GetInsertBlock()->getNextNode());
}

void FunctionLifter::return_if(Value* condition, llvm::function_ref<Value*()> result) {
  llvm::BasicBlock* stay = new_block("stay");
  llvm::BasicBlock* leave = new_block("leave");
  builder_.CreateCondBr(condition, leave, stay);
  builder_.SetInsertPoint(leave);
  builder_.CreateRet(coerce(builder_, result(), function_.getReturnType()));
  builder_.SetInsertPoint(stay);
}

void FunctionLifter::trap() { builder_.CreateIntrinsic(llvm::Intrinsic::trap, {}, {}); }

}  // namespace xb::jit
