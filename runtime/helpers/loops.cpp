#include <cerrno>

#include "runtime/helpers/helpers.hpp"

namespace xb::runtime {
namespace {

constexpr u32 kMaxLoopRounds = 8 * 1024 * 1024;

}  // namespace

i64 xb_loop(Execution* execution, u32 count, Function callback, void* argument, u64 flags) {
  if (flags != 0) return -EINVAL;
  if (count > kMaxLoopRounds) return -E2BIG;
  for (u32 round = 0; round < count; ++round) {
    if (callback(execution, round, reinterpret_cast<u64>(argument), 0, 0, 0) != 0) return round + 1;
  }
  return count;
}

i64 xb_iter_num_new(Execution*, NumberIterator* iterator, i32 start, i32 end) {
  *iterator = {};
  if (start > end) return -EINVAL;
  if (i64{end} - start > kMaxLoopRounds) return -E2BIG;
  // One before the start, which may wrap: the first step wraps it back.
  *iterator = {static_cast<i32>(static_cast<u32>(start) - 1), end};
  return 0;
}

i32* xb_iter_num_next(Execution*, NumberIterator* iterator) {
  const auto next = static_cast<i32>(static_cast<u32>(iterator->current) + 1);
  if (next >= iterator->end) {
    *iterator = {};
    return nullptr;
  }
  iterator->current = next;
  return &iterator->current;
}

void xb_iter_num_destroy(Execution*, NumberIterator* iterator) { *iterator = {}; }

}  // namespace xb::runtime
