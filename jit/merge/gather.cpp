#include "jit/merge/gather.hpp"

#include <llvm/ADT/MapVector.h>

#include "jit/merge/bytes.hpp"

namespace xb::jit {
namespace {

// These keep the work linear in a block's length.
constexpr size_t kMostPendingStores = 64;
constexpr u32 kFarthestHoist = 512;

using Origins = llvm::SmallVector<ByteOrigin, kWidestAccess>;
using Accesses = llvm::SmallVector<PlainAccess, kWidestAccess>;

bool comes_first(const PlainAccess& left, const PlainAccess& right) {
  return left.instruction->comesBefore(right.instruction);
}

bool is_in_same_region(const PlainAccess& left, const PlainAccess& right) {
  return left.base == right.base && left.instruction->getMetadata(llvm::LLVMContext::MD_tbaa) ==
                                        right.instruction->getMetadata(llvm::LLVMContext::MD_tbaa);
}

// The first of `sorted` that fill exactly `size` bytes with no gap; none if they do not.
llvm::ArrayRef<PlainAccess> stores_filling(llvm::ArrayRef<PlainAccess> sorted, u32 size) {
  i64 end = sorted.front().offset;
  for (size_t count = 0; count < sorted.size(); ++count) {
    if (sorted[count].offset != end || !is_in_same_region(sorted[count], sorted.front())) break;
    end = sorted[count].end();
    if (end == sorted.front().offset + size) return sorted.take_front(count + 1);
  }
  return {};
}

llvm::Value* as_constant(llvm::IRBuilder<>& builder, const Origins& bytes) {
  u64 number = 0;
  for (const ByteOrigin& byte : llvm::reverse(bytes)) {
    if (byte.value != nullptr) return nullptr;
    number = number << 8 | byte.constant;
  }
  return builder.getIntN(bytes.size() * 8, number);
}

llvm::Value* as_slice(llvm::IRBuilder<>& builder, const Origins& bytes) {
  const ByteOrigin& first = bytes.front();
  for (u32 index = 0; index < bytes.size(); ++index) {
    if (bytes[index].value != first.value || bytes[index].index != first.index + index) {
      return nullptr;
    }
  }
  return slice_bytes(builder, first.value, first.index, bytes.size());
}

// The load of each byte, if they are in one block and read the bytes in a row. Otherwise none.
Accesses loads_in_a_row(const Origins& bytes) {
  Accesses loads;
  for (const ByteOrigin& byte : bytes) {
    const auto load = byte.value != nullptr ? PlainAccess::of(*byte.value) : std::nullopt;
    if (!load) return {};
    loads.push_back(*load);
    const i64 distance = load->offset + byte.index - (loads[0].offset + bytes[0].index);
    if (!is_in_same_region(*load, loads[0]) || distance + 1 != static_cast<i64>(loads.size()) ||
        load->instruction->getParent() != loads[0].instruction->getParent()) {
      return {};
    }
  }
  return loads;
}

class Gatherer {
 public:
  explicit Gatherer(llvm::Function& function) : interference_(function) {}

  void gather_in(llvm::BasicBlock& block) {
    for (llvm::Instruction& instruction : block) {
      const auto is_in_the_way = [&](const PlainAccess& store) {
        return interference_.may_touch(instruction, store);
      };
      if (pending_.size() == kMostPendingStores || llvm::any_of(pending_, is_in_the_way)) flush();
      const std::optional<PlainAccess> access = PlainAccess::of(instruction);
      if (access && llvm::isa<llvm::StoreInst>(instruction)) pending_.push_back(*access);
    }
    flush();
  }

 private:
  void flush() {
    llvm::MapVector<llvm::Value*, Accesses> by_base;
    for (const PlainAccess& store : std::exchange(pending_, {})) {
      by_base[store.base].push_back(store);
    }
    for (auto& [base, stores] : by_base) {
      llvm::sort(stores, [](auto& left, auto& right) { return left.offset < right.offset; });
      for (llvm::ArrayRef<PlainAccess> rest = stores; !rest.empty();) {
        rest = rest.drop_front(join_first(rest));
      }
    }
  }

  // Returns how many stores are dealt with.
  size_t join_first(llvm::ArrayRef<PlainAccess> sorted) {
    for (u32 size = kWidestAccess; size > sorted.front().size; size /= 2) {
      const llvm::ArrayRef<PlainAccess> stores = stores_filling(sorted, size);
      if (!stores.empty() && join(stores)) return stores.size();
    }
    return 1;
  }

  bool join(llvm::ArrayRef<PlainAccess> stores) {
    Origins bytes;
    for (const PlainAccess& store : stores) {
      for (u32 index = 0; index < store.size; ++index) {
        bytes.push_back(trace_byte(*store.stored(), index));
      }
    }
    llvm::IRBuilder<> builder(
        std::max_element(stores.begin(), stores.end(), comes_first)->instruction);
    llvm::Value* word = as_constant(builder, bytes);
    if (word == nullptr) word = as_slice(builder, bytes);
    if (word == nullptr) word = as_one_load(bytes);
    if (word == nullptr) return false;
    stores.front().store_beside(builder, stores.front().offset, word);
    for (const PlainAccess& store : stores) store.instruction->eraseFromParent();
    return true;
  }

  // It takes the place of the earliest load, so nothing after that may write what a later one
  // reads.
  llvm::Value* as_one_load(const Origins& bytes) {
    Accesses loads = loads_in_a_row(bytes);
    if (loads.empty()) return nullptr;
    const i64 offset = loads[0].offset + bytes[0].index;
    const PlainAccess earliest = *std::min_element(loads.begin(), loads.end(), comes_first);
    llvm::Instruction* at = earliest.instruction;
    for (u32 distance = 0; !loads.empty(); ++distance, at = at->getNextNode()) {
      llvm::erase_if(loads, [&](const PlainAccess& load) { return load.instruction == at; });
      const auto is_overwritten = [&](const PlainAccess& load) {
        return interference_.may_write(*at, load);
      };
      if (distance == kFarthestHoist || llvm::any_of(loads, is_overwritten)) return nullptr;
    }
    llvm::IRBuilder<> builder(earliest.instruction);
    return earliest.load_beside(builder, offset, bytes.size());
  }

  Interference interference_;
  // Nothing since each of these has read or written its bytes, so it may wait for its neighbours.
  std::vector<PlainAccess> pending_;
};

}  // namespace

void gather_stores(llvm::Function& function) {
  Gatherer gatherer(function);
  for (llvm::BasicBlock& block : function) gatherer.gather_in(block);
}

}  // namespace xb::jit
