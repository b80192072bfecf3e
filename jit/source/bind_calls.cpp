#include "jit/source/bind_calls.hpp"

#include <llvm/IR/InlineAsm.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/Transforms/Utils/BasicBlockUtils.h>

#include "jit/lift/conventions.hpp"
#include "jit/lift/storage.hpp"

namespace xb::jit {
namespace {

constexpr llvm::StringLiteral kStaticTailCall = "r1 = $0\n\tr2 = $1\n\tr3 = $2\n\tcall 12";

// C calls a helper through a pointer whose value is the helper's number.
std::optional<u32> helper_number(const llvm::Value& callee) {
  const auto* cast = llvm::dyn_cast<llvm::ConstantExpr>(&callee);
  if (cast == nullptr || cast->getOpcode() != llvm::Instruction::IntToPtr) return std::nullopt;
  const auto* number = llvm::dyn_cast<llvm::ConstantInt>(cast->getOperand(0));
  return number != nullptr ? std::optional<u32>(number->getZExtValue()) : std::nullopt;
}

class CallBinder {
 public:
  CallBinder(llvm::CallInst& call, const Callees& callees)
      : call_(call),
        callees_(callees),
        builder_(&call),
        arguments_(call.arg_begin(), call.arg_end()) {}

  Result<> bind() {
    llvm::Value* callee = call_.getCalledOperand()->stripPointerCasts();
    if (auto* assembly = llvm::dyn_cast<llvm::InlineAsm>(callee)) return bind_assembly(*assembly);
    if (const std::optional<u32> number = helper_number(*callee)) {
      bind_helper(runtime::find_helper(*number, callees_.context));
      return {};
    }
    auto* function = llvm::dyn_cast<llvm::Function>(callee);
    if (function == nullptr) return fail(EOPNOTSUPP, "it calls through a pointer; is -O2 missing?");
    if (llvm::Function* moved = callees_.functions.lookup(function)) {
      replace_with(call_with_execution(builder_, moved, arguments_));
    } else if (const auto* kfunc = runtime::find_kfunc(function->getName(), callees_.context)) {
      bind_helper(kfunc);
    }
    return {};
  }

 private:
  Result<> bind_assembly(const llvm::InlineAsm& assembly) {
    const llvm::StringRef text = llvm::StringRef(assembly.getAsmString()).trim();
    const bool has_result = !call_.getType()->isVoidTy();
    const bool passes_value = arguments_.size() == 1 && arguments_[0]->getType() == call_.getType();
    if (text == kStaticTailCall) {
      bind_helper(runtime::find_helper(BPF_FUNC_tail_call, callees_.context));
    } else if (!text.empty() || (has_result && !passes_value)) {
      return fail(EOPNOTSUPP, "it holds BPF assembly");
    } else {
      // barrier() orders memory accesses. barrier_var() only hid a value, for the verifier's sake.
      if (assembly.getConstraintString().find("~{memory}") != std::string::npos) {
        builder_.CreateFence(llvm::AtomicOrdering::SequentiallyConsistent,
                             llvm::SyncScope::SingleThread);
      }
      replace_with(has_result ? arguments_[0] : nullptr);
    }
    return {};
  }

  void bind_helper(const runtime::Helper* row) {
    if (row == nullptr) {
      // The broker has refused every program that can reach such a call.
      builder_.CreateIntrinsic(llvm::Intrinsic::trap, {}, {});
      return replace_with(nullptr);
    }
    llvm::Function* helper = callees_.symbols.runtime_function(row->symbol(callees_.context));
    if (row->id == BPF_FUNC_tail_call) return bind_tail_call(*helper);
    track_holdings(row->id, true, nullptr);
    llvm::CallInst* result = call_helper(*helper, arguments_);
    track_holdings(row->id, false, result);
    replace_with(result);
  }

  // Inlining pays once the helper's map is known: only that type's code is then copied.
  llvm::CallInst* call_helper(llvm::Function& helper, llvm::ArrayRef<llvm::Value*> arguments) {
    llvm::CallInst* call = call_with_execution(builder_, &helper, arguments);
    const bool knows_map = llvm::all_of(helper.args(), [&](const llvm::Argument& parameter) {
      return !is_map_parameter(parameter) ||
             llvm::isa<llvm::Constant>(call->getArgOperand(parameter.getArgNo()));
    });
    if (knows_map && !helper.isDeclaration()) call->addFnAttr(llvm::Attribute::AlwaysInline);
    return call;
  }

  // The target's result is this function's, whether that is the program or a subprogram.
  void bind_tail_call(llvm::Function& find_target) {
    arguments_.resize(3, builder_.getInt64(0));
    llvm::Value* target = call_helper(find_target, {arguments_[1], arguments_[2]});
    llvm::Instruction* end =
        llvm::SplitBlockAndInsertIfThen(builder_.CreateIsNotNull(target), &call_, true);
    builder_.SetInsertPoint(end);
    llvm::CallInst* result =
        continue_in_program(builder_, callees_.symbols.function_type(), target, arguments_[0]);
    llvm::Type* returned = call_.getFunction()->getReturnType();
    builder_.CreateRet(returned->isVoidTy() ? nullptr : coerce(builder_, result, returned));
    end->eraseFromParent();
    replace_with(nullptr);
  }

  void track_holdings(u32 helper, bool before, llvm::Value* result) {
    if (!callees_.may_be_cancelled) return;
    for (const Holding& holding : kHoldings) {
      if (holding.helper != helper || holding.before != before) continue;
      call_with_execution(builder_, callees_.symbols.runtime_function(holding.symbol),
                          holding.operand == 0 ? result : arguments_.at(holding.operand - 1));
    }
  }

  // Without a value, the call gives 0.
  void replace_with(llvm::Value* value) {
    llvm::Type* type = call_.getType();
    if (!type->isVoidTy()) {
      const bool has_value = value != nullptr && !value->getType()->isVoidTy();
      call_.replaceAllUsesWith(has_value ? coerce(builder_, value, type)
                                         : llvm::Constant::getNullValue(type));
    }
    call_.eraseFromParent();
  }

  llvm::CallInst& call_;
  const Callees& callees_;
  llvm::IRBuilder<> builder_;
  std::vector<llvm::Value*> arguments_;
};

}  // namespace

Result<> bind_calls(llvm::Function& function, const Callees& callees) {
  std::vector<llvm::CallInst*> calls;
  for (llvm::Instruction& instruction : llvm::instructions(function)) {
    if (auto* call = llvm::dyn_cast<llvm::CallInst>(&instruction)) calls.push_back(call);
  }
  for (llvm::CallInst* call : calls) TRY(CallBinder(*call, callees).bind());
  return {};
}

}  // namespace xb::jit
