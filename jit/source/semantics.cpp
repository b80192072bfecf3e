#include "jit/source/semantics.hpp"

#include <llvm/Analysis/CFG.h>
#include <llvm/Analysis/ValueTracking.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/InstVisitor.h>

#include "jit/lift/conventions.hpp"

namespace xb::jit {
namespace {

class BpfSemantics : public llvm::InstVisitor<BpfSemantics> {
 public:
  [[nodiscard]] bool met_signed_division() const { return met_signed_division_; }

  static void visitAllocaInst(llvm::AllocaInst& variable) {
    const auto bits = variable.getAllocationSizeInBits(variable.getModule()->getDataLayout());
    llvm::IRBuilder<> builder(variable.getNextNode());
    // Behind all allocas, which must stay together at the start to count as the frame.
    while (llvm::isa<llvm::AllocaInst>(*builder.GetInsertPoint())) {
      builder.SetInsertPoint(builder.GetInsertPoint()->getNextNode());
    }
    if (bits) builder.CreateMemSet(&variable, builder.getInt8(0), *bits / 8, variable.getAlign());
  }

  // `volatile` on frozen data only kept clang from using the value that the loader replaces.
  static void visitLoadInst(llvm::LoadInst& load) {
    const auto* source =
        llvm::dyn_cast<llvm::GlobalVariable>(llvm::getUnderlyingObject(load.getPointerOperand()));
    if (source != nullptr && source->isConstant()) load.setVolatile(false);
    if (!load.isAtomic()) load.setAlignment(llvm::Align(1));
  }

  static void visitStoreInst(llvm::StoreInst& store) {
    if (!store.isAtomic()) store.setAlignment(llvm::Align(1));
  }

  void visitBinaryOperator(llvm::BinaryOperator& operation) {
    const llvm::Instruction::BinaryOps code = operation.getOpcode();
    met_signed_division_ |= code == llvm::Instruction::SDiv || code == llvm::Instruction::SRem;
    if (operation.isShift()) mask_shift(operation);
    if (code == llvm::Instruction::UDiv || code == llvm::Instruction::URem) guard_zero(operation);
  }

  static void visitCallInst(llvm::CallInst& call) {
    call.setAttributes({});
    call.setTailCall(false);
    const llvm::Function* callee = call.getCalledFunction();
    const llvm::StringRef name = callee != nullptr ? callee->getName() : "";
    if (std::string_view(name).starts_with("llvm.bpf.passthrough")) {
      call.replaceAllUsesWith(call.getArgOperand(1));
    } else if (std::string_view(name).starts_with("llvm.bpf.compare")) {
      const auto predicate = llvm::cast<llvm::ConstantInt>(call.getArgOperand(0))->getZExtValue();
      call.replaceAllUsesWith(
          llvm::IRBuilder<>(&call).CreateICmp(static_cast<llvm::CmpInst::Predicate>(predicate),
                                              call.getArgOperand(1), call.getArgOperand(2)));
    } else if (!call.isLifetimeStartOrEnd() && !llvm::isa<llvm::NoAliasScopeDeclInst>(call)) {
      return;
    }
    call.eraseFromParent();
  }

 private:
  static void mask_shift(llvm::BinaryOperator& shift) {
    const unsigned bits = shift.getType()->getScalarSizeInBits();
    if (bits != 32 && bits != 64) return;
    shift.setOperand(1, llvm::IRBuilder<>(&shift).CreateAnd(shift.getOperand(1), bits - 1));
  }

  // x / 0 is 0, and x % 0 is x.
  static void guard_zero(llvm::BinaryOperator& division) {
    llvm::IRBuilder<> builder(&division);
    llvm::Type* type = division.getType();
    llvm::Value* dividend = division.getOperand(0);
    llvm::Value* by_zero = builder.CreateIsNull(division.getOperand(1));
    llvm::Value* divisor =
        builder.CreateSelect(by_zero, llvm::ConstantInt::get(type, 1), division.getOperand(1));
    const bool is_quotient = division.getOpcode() == llvm::Instruction::UDiv;
    division.replaceAllUsesWith(
        builder.CreateSelect(by_zero, is_quotient ? llvm::ConstantInt::get(type, 0) : dividend,
                             builder.CreateBinOp(division.getOpcode(), dividend, divisor)));
    division.eraseFromParent();
  }

  bool met_signed_division_ = false;
};

}  // namespace

Result<> keep_bpf_semantics(llvm::Function& function) {
  BpfSemantics semantics;
  for (llvm::Instruction& instruction : llvm::make_early_inc_range(llvm::instructions(function))) {
    // Type-based aliasing goes too: programs break its rules and rely on helper calls as barriers.
    instruction.dropUnknownNonDebugMetadata();
    instruction.dropPoisonGeneratingFlags();
    semantics.visit(instruction);
  }
  if (semantics.met_signed_division()) return fail(EOPNOTSUPP, "it divides signed numbers");
  return {};
}

void mark_loops(llvm::Function& function) {
  llvm::SmallVector<std::pair<const llvm::BasicBlock*, const llvm::BasicBlock*>> back_edges;
  llvm::FindFunctionBackedges(function, back_edges);
  const auto heads = llvm::make_second_range(back_edges);
  for (llvm::BasicBlock& block : function) {
    if (!llvm::is_contained(heads, &block)) continue;
    llvm::IRBuilder<> builder(&*block.getFirstInsertionPt());
    mark_loop(builder);
  }
}

}  // namespace xb::jit
