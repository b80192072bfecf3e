#include <llvm/IR/MDBuilder.h>

#include "jit/lift/function_lifter.hpp"

namespace xb::jit {
namespace {

struct AliasClass {
  Regions regions;
  const char* name;
};

// Only whole regions are disjoint: any two pointers into maps may be the same.
constexpr AliasClass kAliasClasses[] = {
    {region::kStack, "stack"},
    {region::kContext, "context"},
    {region::kPacket, "packet"},
    {region::kAnyValue, "map"},
};

llvm::AtomicRMWInst::BinOp atomic_operation(i64 immediate) {
  switch (immediate & ~BPF_FETCH) {
    case BPF_ADD:
      return llvm::AtomicRMWInst::Add;
    case BPF_AND:
      return llvm::AtomicRMWInst::And;
    case BPF_OR:
      return llvm::AtomicRMWInst::Or;
    case BPF_XOR:
      return llvm::AtomicRMWInst::Xor;
    default:
      return llvm::AtomicRMWInst::Xchg;
  }
}

}  // namespace

using llvm::Value;

Result<> FunctionLifter::lift_access(const Instruction& instruction) {
  const bool loads = instruction.kind == Kind::load;
  if (state_.registers[loads ? instruction.src : instruction.dst].points_into(region::kAnyMap)) {
    return fail(EOPNOTSUPP, "reading the fields of the kernel's struct bpf_map is not supported");
  }
  if (loads) {
    lift_load(instruction);
  } else if (instruction.kind == Kind::store) {
    lift_store(instruction);
  } else {
    lift_atomic(instruction);
  }
  return {};
}

// Bytecode has lost `volatile`. Others write to maps, so a value that the program has checked must
// never be read again behind its back.
void FunctionLifter::lift_load(const Instruction& load) {
  State after = state_;
  analysis_.step(load, after);
  llvm::Type* type = load.size == 8 ? type_for(builder_, after.registers[load.dst])
                                    : builder_.getIntNTy(load.size * 8);
  const Access from = access(load, load.src, type);
  const bool is_volatile =
      state_.registers[load.src].may_be(region::kSharedValue | region::kLocalValue);
  llvm::LoadInst* value =
      builder_.CreateAlignedLoad(type, from.address, from.alignment, is_volatile);
  value->setMetadata(llvm::LLVMContext::MD_tbaa, from.alias_tag);
  if (load.ordered) value->setAtomic(llvm::AtomicOrdering::Acquire);
  Value* extended =
      load.size == 8 ? value
                     : builder_.CreateIntCast(value, builder_.getInt64Ty(), load.extends_from != 0);
  registers_.set(load.dst,
                 coerce(builder_, extended, type_for(builder_, after.registers[load.dst])));
}

// Other CPUs see the stores to a shared value in the program's order, as they do in the kernel.
void FunctionLifter::lift_store(const Instruction& store) {
  Value* value = operand(store);
  if (store.size != 8) value = coerce(builder_, value, builder_.getIntNTy(store.size * 8));
  const Access to = access(store, store.dst, value->getType());
  const bool is_volatile = state_.registers[store.dst].may_be(region::kSharedValue);
  llvm::StoreInst* written =
      builder_.CreateAlignedStore(value, to.address, to.alignment, is_volatile);
  written->setMetadata(llvm::LLVMContext::MD_tbaa, to.alias_tag);
  if (store.ordered) written->setAtomic(llvm::AtomicOrdering::Release);
}

void FunctionLifter::lift_atomic(const Instruction& atomic) {
  constexpr auto kOrder = llvm::AtomicOrdering::SequentiallyConsistent;
  llvm::Type* type = builder_.getIntNTy(atomic.size * 8);
  const Access at = access(atomic, atomic.dst, type);
  Value* value = coerce(builder_, registers_.get(atomic.src), type);
  if (atomic.immediate == BPF_CMPXCHG) {
    Value* expected = coerce(builder_, registers_.get(0), type);
    Value* outcome =
        builder_.CreateAtomicCmpXchg(at.address, expected, value, at.alignment, kOrder, kOrder);
    registers_.set(
        0, coerce(builder_, builder_.CreateExtractValue(outcome, 0), builder_.getInt64Ty()));
    return;
  }
  llvm::AtomicRMWInst* old = builder_.CreateAtomicRMW(atomic_operation(atomic.immediate),
                                                      at.address, value, at.alignment, kOrder);
  old->setMetadata(llvm::LLVMContext::MD_tbaa, at.alias_tag);
  if ((atomic.immediate & BPF_FETCH) != 0) {
    registers_.set(atomic.src, coerce(builder_, old, builder_.getInt64Ty()));
  }
}

FunctionLifter::Access FunctionLifter::access(const Instruction& instruction, u8 base,
                                              llvm::Type* type) {
  const Fact& fact = state_.registers[base];
  Access result{.alias_tag = alias_tag(fact)};
  const std::optional<i32> exact = fact.exact_offset();
  if (exact && frame_.holds(*exact + instruction.offset, instruction.size)) {
    result.address = frame_.address(*exact + instruction.offset);
  } else {
    if (exact) trap();  // Outside the frame, so this is dead code.
    result.address = builder_.CreateGEP(builder_.getInt8Ty(), registers_.pointer(base),
                                        builder_.getInt64(instruction.offset));
  }
  result.address = builder_.CreateBitCast(result.address, type->getPointerTo());
  // The verifier insists on alignment for these, and for little else.
  if (instruction.kind == Kind::atomic || instruction.ordered) {
    result.alignment = llvm::Align(instruction.size);
  }
  return result;
}

llvm::MDNode* FunctionLifter::alias_tag(const Fact& address) {
  if (!lifted_.levers.alias_information) return nullptr;
  for (const AliasClass& candidate : kAliasClasses) {
    if (!address.points_into(candidate.regions)) continue;
    llvm::MDBuilder metadata(function_.getContext());
    llvm::MDNode* type =
        metadata.createTBAAScalarTypeNode(candidate.name, metadata.createTBAARoot("bpf"));
    return metadata.createTBAAStructTagNode(type, type, 0);
  }
  return nullptr;
}

}  // namespace xb::jit
