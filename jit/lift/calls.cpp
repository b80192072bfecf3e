#include "jit/ir.hpp"
#include "jit/lift/conventions.hpp"
#include "jit/lift/function_lifter.hpp"
#include "jit/lift/helper_mark.hpp"

namespace xb::jit {
namespace {

constexpr u8 kSkbRegister = 6;

}  // namespace

using llvm::Value;

llvm::CallInst* FunctionLifter::call_with(llvm::FunctionCallee callee,
                                          llvm::ArrayRef<Value*> arguments) {
  return call_with_execution(builder_, callee, arguments);
}

std::vector<Value*> FunctionLifter::argument_registers() {
  std::vector<Value*> arguments;
  for (u8 index = 1; index <= kArgumentCount; ++index) {
    const bool is_set = state_.registers[index].regions != 0;
    arguments.push_back(is_set ? registers_.get(index) : builder_.getInt64(0));
  }
  return arguments;
}

// The function's own body runs while the cell is empty.
void FunctionLifter::divert_to_extension(u32 nth) {
  llvm::Type* type = byte_pointer(builder_.getContext());
  Value* cell = builder_.CreateBitCast(lifted_.symbols.extension_cell(nth), type->getPointerTo());
  llvm::LoadInst* code = builder_.CreateAlignedLoad(type, cell, llvm::Align(8));
  code->setAtomic(llvm::AtomicOrdering::Acquire);  // Pairs with the object store's publication.
  const std::vector<Value*> arguments = argument_registers();
  return_if(builder_.CreateIsNotNull(code), [&] {
    llvm::FunctionType* extension = lifted_.symbols.function_type();
    llvm::CallInst* call =
        call_with({extension, coerce(builder_, code, extension->getPointerTo())}, arguments);
    call->setTailCall(llvm::none_of(state_.registers, [](const Fact& argument) {
      return argument.may_be(region::kOuterStack);
    }));
    return call;
  });
}

void FunctionLifter::lift_function_call(const Instruction& call) {
  registers_.set(
      0, call_with(lifted_.functions[program_.function_of(call.target)], argument_registers()));
}

Result<> FunctionLifter::lift_helper_call(const Instruction& call) {
  if (call.kind == Kind::call_helper && call.immediate == BPF_FUNC_tail_call) {
    lift_tail_call(call);
    return {};
  }
  const std::vector<HelperBuffer> buffers = helper_buffers(call, state_, analysis_.job());
  std::vector<Value*> arguments = argument_registers();
  for (const HelperBuffer& buffer : buffers) arguments[buffer.argument - 1] = copy_buffer(buffer);

  track_holdings(call, arguments, true);
  llvm::CallInst* result = TRY(call_helper(call, arguments));
  HelperMark{static_cast<u32>(&call - program_.instructions.data()),
             lifted_.symbols.row_of(call)->ahead, CommonShape(state_.registers[1], analysis_.job())}
      .put_on(*result);
  for (const HelperBuffer& buffer : buffers) release_buffer(buffer, arguments[buffer.argument - 1]);

  llvm::Type* type = result->getType();
  if (type->isVoidTy()) {
    registers_.set(0, builder_.getInt64(0));
  } else if (type->isPointerTy()) {
    registers_.set(0, coerce(builder_, result, byte_pointer(builder_.getContext())));
  } else {
    registers_.set(0, builder_.CreateIntCast(result, builder_.getInt64Ty(), type->isIntegerTy(32)));
  }
  track_holdings(call, arguments, false);
  return {};
}

// Inlining pays once the type of the helper's map is known: only that type's code is then copied.
Result<llvm::CallInst*> FunctionLifter::call_helper(const Instruction& call,
                                                    std::vector<Value*> arguments) {
  llvm::Function* helper = lifted_.symbols.helper(call);
  if (helper->isDeclaration()) {
    llvm::CallInst* native = call_with(helper, arguments);
    // Some helpers know the program by their return address.
    native->setTailCallKind(llvm::CallInst::TCK_NoTail);
    return native;
  }
  const auto* parameter = llvm::find_if(helper->args(), is_map_parameter);
  if (parameter != helper->arg_end()) {
    const u32 position = parameter->getArgNo();
    const Fact& map = state_.registers[position];
    const CommonShape shape(map, analysis_.job());
    if (const std::optional<u32> only = only_map(map)) {
      arguments[position - 1] = lifted_.symbols.map_descriptor(*only);
    } else if (shape.type() && lifted_.levers.inner_templates) {
      helper = TRY(lifted_.symbols.specialised(*helper, position, shape));
    } else {
      return call_with(helper, arguments);
    }
  }
  llvm::CallInst* result = call_with(helper, arguments);
  result->addFnAttr(llvm::Attribute::AlwaysInline);
  return result;
}

Value* FunctionLifter::copy_buffer(const HelperBuffer& buffer) {
  Value* copy = allocate_bytes(builder_, buffer.size, "buffer");
  builder_.CreateLifetimeStart(copy);
  const std::optional<i32> offset = state_.registers[buffer.argument].exact_offset();
  if (!offset) {
    builder_.CreateMemCpy(copy, {}, registers_.pointer(buffer.argument), {}, buffer.size);
  } else if (frame_.holds(*offset, buffer.size)) {
    frame_.copy_out(*offset, buffer.size, copy);
  } else {
    trap();
  }
  return copy;
}

void FunctionLifter::release_buffer(const HelperBuffer& buffer, Value* copy) {
  const std::optional<i32> offset = state_.registers[buffer.argument].exact_offset();
  if (buffer.written && !offset) {
    builder_.CreateMemCpy(registers_.pointer(buffer.argument), {}, copy, {}, buffer.size);
  } else if (buffer.written && frame_.holds(*offset, buffer.size)) {
    frame_.copy_in(*offset, buffer.size, copy);
  }
  builder_.CreateLifetimeEnd(copy);
}

// The target's result is this function's, whether that is the program or a subprogram.
void FunctionLifter::lift_tail_call(const Instruction& call) {
  const std::vector<Value*> arguments = argument_registers();
  llvm::CallInst* target = call_with(lifted_.symbols.helper(call), {arguments[1], arguments[2]});
  target->addFnAttr(llvm::Attribute::AlwaysInline);
  return_if(builder_.CreateIsNotNull(target), [&] {
    return continue_in_program(builder_, lifted_.symbols.function_type(), target, arguments[0]);
  });
  registers_.set(0, builder_.getInt64(0));
}

void FunctionLifter::lift_packet_load(const Instruction& load) {
  Value* offset = builder_.getInt64(load.immediate);
  if (load.has_source) offset = builder_.CreateAdd(offset, registers_.integer(load.src));
  Value* value = call_with(lifted_.symbols.runtime_function("xb_skb_load_absolute"),
                           {registers_.get(kSkbRegister), offset, builder_.getInt64(load.size)});
  return_if(builder_.CreateICmpSLT(value, builder_.getInt64(0)),
            [&] { return builder_.getInt64(0); });
  registers_.set(0, value);
}

void FunctionLifter::track_holdings(const Instruction& call, llvm::ArrayRef<Value*> arguments,
                                    bool before) {
  if (call.kind != Kind::call_helper || !lifted_.may_be_cancelled) return;
  for (const Holding& holding : kHoldings) {
    if (holding.helper != call.immediate || holding.before != before) continue;
    Value* held = holding.operand == 0 ? registers_.get(0) : arguments[holding.operand - 1];
    call_with(lifted_.symbols.runtime_function(holding.symbol), held);
  }
}

}  // namespace xb::jit
