#include "jit/merge/forward.hpp"

#include <llvm/IR/InstIterator.h>

#include <bit>

#include "jit/merge/bytes.hpp"

namespace xb::jit {
namespace {

// In instructions. An older store has probably reached the cache.
constexpr u32 kFarthestStore = 192;

// For each byte of a load, the store that it would read, where that is known.
using Writers = std::array<std::optional<PlainAccess>, kWidestAccess>;

// Null where several paths meet.
llvm::Instruction* executed_before(llvm::Instruction& instruction) {
  if (llvm::Instruction* previous = instruction.getPrevNode()) return previous;
  llvm::BasicBlock* block = instruction.getParent()->getSinglePredecessor();
  return block != nullptr ? block->getTerminator() : nullptr;
}

Writers find_writers(const PlainAccess& load, Interference& interference) {
  Writers writers;
  llvm::Instruction* at = load.instruction;
  for (u32 distance = 0; distance < kFarthestStore; ++distance) {
    at = executed_before(*at);
    if (at == nullptr) break;
    if (!at->mayWriteToMemory()) continue;
    const std::optional<PlainAccess> store = PlainAccess::of(*at);
    if (!store || store->base != load.base) {
      if (interference.may_write(*at, load)) break;
      continue;
    }
    const i64 end = std::min(load.end(), store->end());
    for (i64 byte = std::max(load.offset, store->offset); byte < end; ++byte) {
      if (!writers[byte - load.offset]) writers[byte - load.offset] = store;
    }
  }
  return writers;
}

llvm::Instruction* writer_of(const Writers& writers, u32 byte) {
  return writers[byte] ? writers[byte]->instruction : nullptr;
}

llvm::Value* assemble(const PlainAccess& load, const Writers& writers) {
  llvm::IRBuilder<> builder(load.instruction);
  llvm::Value* whole = builder.getIntN(load.size * 8, 0);
  for (u32 first = 0, count = 0; first < load.size; first += count) {
    count = 1;
    while (first + count < load.size &&
           writer_of(writers, first + count) == writer_of(writers, first)) {
      ++count;
    }
    const i64 offset = load.offset + first;
    llvm::Value* part = nullptr;
    if (const std::optional<PlainAccess>& store = writers[first]) {
      part = slice_bytes(builder, store->stored(), offset - store->offset, count);
    } else {
      count = std::bit_floor(count);
      part = load.load_beside(builder, offset, count);
    }
    part = builder.CreateShl(builder.CreateZExt(part, whole->getType()), u64{first} * 8);
    whole = builder.CreateOr(part, whole);
  }
  return whole;
}

}  // namespace

void forward_stores(llvm::Function& function) {
  Interference interference(function);
  for (llvm::Instruction& instruction : llvm::make_early_inc_range(llvm::instructions(function))) {
    const std::optional<PlainAccess> load = PlainAccess::of(instruction);
    if (!load || !llvm::isa<llvm::LoadInst>(instruction)) continue;
    const Writers writers = find_writers(*load, interference);
    if (llvm::none_of(writers, [](const auto& writer) { return writer.has_value(); })) continue;
    instruction.replaceAllUsesWith(assemble(*load, writers));
    instruction.eraseFromParent();
  }
}

}  // namespace xb::jit
