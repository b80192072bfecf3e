#include "jit/lift/arithmetic.hpp"

namespace xb::jit {
namespace {

using llvm::Value;

// x / 0 = 0 and x % 0 = x. A signed x / -1 is -x and x % -1 is 0, even for the lowest x.
Value* divide(llvm::IRBuilder<>& builder, const Instruction& instruction, Value* left,
              Value* right) {
  llvm::Type* type = left->getType();
  Value* zero = llvm::ConstantInt::get(type, 0);
  Value* by_zero = builder.CreateICmpEQ(right, zero);
  Value* by_minus_one = instruction.is_signed
                            ? builder.CreateICmpEQ(right, llvm::Constant::getAllOnesValue(type))
                            : builder.getFalse();
  Value* divisor = builder.CreateSelect(builder.CreateOr(by_zero, by_minus_one),
                                        llvm::ConstantInt::get(type, 1), right);
  if (instruction.operation == BPF_MOD) {
    Value* remainder = instruction.is_signed ? builder.CreateSRem(left, divisor)
                                             : builder.CreateURem(left, divisor);
    return builder.CreateSelect(by_zero, left, remainder);
  }
  Value* quotient = instruction.is_signed
                        ? builder.CreateSelect(by_minus_one, builder.CreateNeg(left),
                                               builder.CreateSDiv(left, divisor))
                        : builder.CreateUDiv(left, divisor);
  return builder.CreateSelect(by_zero, zero, quotient);
}

Value* operate(llvm::IRBuilder<>& builder, const Instruction& instruction, Value* left,
               Value* right) {
  const auto shift_count = [&] { return builder.CreateAnd(right, instruction.size * 8 - 1); };
  switch (instruction.operation) {
    case BPF_ADD:
      return builder.CreateAdd(left, right);
    case BPF_SUB:
      return builder.CreateSub(left, right);
    case BPF_MUL:
      return builder.CreateMul(left, right);
    case BPF_DIV:
    case BPF_MOD:
      return divide(builder, instruction, left, right);
    case BPF_OR:
      return builder.CreateOr(left, right);
    case BPF_AND:
      return builder.CreateAnd(left, right);
    case BPF_XOR:
      return builder.CreateXor(left, right);
    case BPF_LSH:
      return builder.CreateShl(left, shift_count());
    case BPF_RSH:
      return builder.CreateLShr(left, shift_count());
    case BPF_ARSH:
      return builder.CreateAShr(left, shift_count());
    case BPF_NEG:
      return builder.CreateNeg(left);
    default:
      if (instruction.extends_from == 0) return right;
      return builder.CreateSExt(
          builder.CreateTrunc(right, builder.getIntNTy(instruction.extends_from * 8)),
          right->getType());
  }
}

llvm::CmpInst::Predicate predicate_of(u8 operation) {
  switch (operation) {
    case BPF_JEQ:
      return llvm::CmpInst::ICMP_EQ;
    case BPF_JGT:
      return llvm::CmpInst::ICMP_UGT;
    case BPF_JGE:
      return llvm::CmpInst::ICMP_UGE;
    case BPF_JLT:
      return llvm::CmpInst::ICMP_ULT;
    case BPF_JLE:
      return llvm::CmpInst::ICMP_ULE;
    case BPF_JSGT:
      return llvm::CmpInst::ICMP_SGT;
    case BPF_JSGE:
      return llvm::CmpInst::ICMP_SGE;
    case BPF_JSLT:
      return llvm::CmpInst::ICMP_SLT;
    case BPF_JSLE:
      return llvm::CmpInst::ICMP_SLE;
    default:
      return llvm::CmpInst::ICMP_NE;
  }
}

Value* narrowed(llvm::IRBuilder<>& builder, const Instruction& instruction, Value* value) {
  if (instruction.size == 8) return value;
  return builder.CreateTrunc(value, builder.getIntNTy(instruction.size * 8));
}

}  // namespace

Value* lift_operation(llvm::IRBuilder<>& builder, const Instruction& instruction, Value* left,
                      Value* right) {
  left = narrowed(builder, instruction, left);
  right = narrowed(builder, instruction, right);
  return builder.CreateZExt(operate(builder, instruction, left, right), builder.getInt64Ty());
}

Value* lift_byte_order(llvm::IRBuilder<>& builder, const Instruction& instruction, Value* value) {
  value = narrowed(builder, instruction, value);
  if (instruction.swaps) value = builder.CreateUnaryIntrinsic(llvm::Intrinsic::bswap, value);
  return builder.CreateZExt(value, builder.getInt64Ty());
}

Value* lift_condition(llvm::IRBuilder<>& builder, const Instruction& branch, Value* left,
                      Value* right) {
  left = narrowed(builder, branch, left);
  right = narrowed(builder, branch, right);
  if (branch.operation == BPF_JSET) return builder.CreateIsNotNull(builder.CreateAnd(left, right));
  return builder.CreateICmp(predicate_of(branch.operation), left, right);
}

}  // namespace xb::jit
