#include "jit/scout/treatment.hpp"

#include <llvm/Analysis/ValueTracking.h>
#include <llvm/IR/IntrinsicInst.h>

#include "jit/lift/markers.hpp"
#include "runtime/maps/prefetch.hpp"

namespace xb::jit {
namespace {

using runtime::Ahead;

bool is_on_stack(const llvm::Value* address) {
  return llvm::isa<llvm::AllocaInst>(llvm::getUnderlyingObject(address));
}

// The lifter tags a write with the one region that it can reach. The verifier knows what the stack
// holds, also through an atomic operation, but not what a packet or a map does.
Treatment treatment_of_write(const llvm::Instruction& write, const llvm::Value* address) {
  if (is_on_stack(address)) return Treatment::keep;
  const llvm::MDNode* tag = write.getMetadata(llvm::LLVMContext::MD_tbaa);
  if (tag == nullptr) return Treatment::stop;
  const auto* type = llvm::cast<llvm::MDNode>(tag->getOperand(0));
  const llvm::StringRef region = llvm::cast<llvm::MDString>(type->getOperand(0))->getString();
  if (region == "stack") return Treatment::keep;
  return region == "map" || region == "packet" ? Treatment::skip : Treatment::stop;
}

Treatment treatment_of_helper(const llvm::CallBase& call, const HelperMark& mark) {
  if (mark.ahead == Ahead::route) return Treatment::stage;
  if (mark.ahead == Ahead::lookup || mark.ahead == Ahead::change) {
    const std::optional<runtime::MapShape> shape = assumed_shape(mark.shape);
    if (shape && runtime::is_worth_prefetching(*shape)) return Treatment::stage;
  }
  if (mark.ahead == Ahead::run_into_stack) {
    const bool stays_on_stack = llvm::all_of(llvm::drop_begin(call.args(), 2), [](llvm::Value* it) {
      return !it->getType()->isPointerTy() || is_on_stack(it);
    });
    return stays_on_stack ? Treatment::keep : Treatment::stop;
  }
  return treatment_in_passing(mark);
}

Treatment treatment_of_call(const llvm::CallBase& call) {
  if (const std::optional<HelperMark> mark = HelperMark::of(call)) {
    return treatment_of_helper(call, *mark);
  }
  if (const auto* fill = llvm::dyn_cast<llvm::MemIntrinsic>(&call)) {
    return is_on_stack(fill->getDest()) ? Treatment::keep : Treatment::stop;
  }
  if (llvm::isa<llvm::IntrinsicInst>(call)) {
    return call.isLifetimeStartOrEnd() || !call.mayHaveSideEffects() ? Treatment::keep
                                                                     : Treatment::stop;
  }
  const llvm::Function* callee = call.getCalledFunction();
  return callee != nullptr && callee->getName() == kLoopMarker ? Treatment::count_round
                                                               : Treatment::stop;
}

}  // namespace

Treatment treatment_of(const llvm::Instruction& instruction) {
  if (const auto* store = llvm::dyn_cast<llvm::StoreInst>(&instruction)) {
    return treatment_of_write(*store, store->getPointerOperand());
  }
  if (const auto* atomic = llvm::dyn_cast<llvm::AtomicRMWInst>(&instruction)) {
    return treatment_of_write(*atomic, atomic->getPointerOperand());
  }
  if (const auto* call = llvm::dyn_cast<llvm::CallBase>(&instruction)) {
    return treatment_of_call(*call);
  }
  return llvm::isa<llvm::LoadInst>(instruction) || !instruction.mayWriteToMemory()
             ? Treatment::keep
             : Treatment::stop;
}

Treatment treatment_in_passing(const HelperMark& mark) {
  switch (mark.ahead) {
    case Ahead::run:
      return Treatment::keep;
    case Ahead::skip:
    case Ahead::change:
      return Treatment::skip;
    case Ahead::lookup:
      if (!assumed_shape(mark.shape)) return Treatment::stop;
      return is_plain_hash(mark.shape) ? Treatment::glance : Treatment::keep;
    default:
      return Treatment::stop;
  }
}

bool is_plain_hash(const CommonShape& shape) {
  const std::optional<runtime::MapShape> known = assumed_shape(shape);
  return known && structure_of(*known) == runtime::Structure::hash && !holds_maps(*known);
}

std::optional<runtime::MapShape> assumed_shape(const CommonShape& shape) {
  if (!shape.type() || !shape.key_size() || !shape.value_size()) return std::nullopt;
  return runtime::MapShape{
      .type = *shape.type(),
      .key_size = *shape.key_size(),
      .value_size = *shape.value_size(),
      .max_entries = shape.word_at(offsetof(runtime::MapShape, max_entries)).value_or(UINT32_MAX)};
}

}  // namespace xb::jit
