// In a program that may be cancelled, the jit calls these beside the helpers that take and release
// things, so that a cancellation knows what to let go of.

#include "runtime/execution.hpp"
#include "runtime/helpers/dynptr.hpp"

namespace xb::runtime {
namespace {

// The checks that read it are added after optimisation, so the optimiser must keep every write.
XB_INLINE volatile Guard& guard_of(Execution* execution) { return execution->guard; }

}  // namespace

extern "C" {

void xb_guard_hold_lock(Execution* execution, u32* lock) { guard_of(execution).lock = lock; }

void xb_guard_drop_lock(Execution* execution) { guard_of(execution).lock = nullptr; }

void xb_guard_hold_record(Execution* execution, void* record) {
  volatile Guard& guard = guard_of(execution);
  const u32 count = guard.record_count;
  if (record == nullptr || count == Guard::kMaxRecords) return;
  guard.records[count] = record;
  guard.record_count = count + 1;
}

void xb_guard_drop_record(Execution* execution, void* record) {
  volatile Guard& guard = guard_of(execution);
  const u32 count = guard.record_count;
  for (u32 index = count; index-- > 0;) {
    if (guard.records[index] != record) continue;
    guard.records[index] = guard.records[count - 1];
    guard.record_count = count - 1;
    return;
  }
}

void xb_guard_hold_dynptr(Execution* execution, const Dynptr* dynptr) {
  xb_guard_hold_record(execution, dynptr->target);
}

void xb_guard_drop_dynptr(Execution* execution, const Dynptr* dynptr) {
  xb_guard_drop_record(execution, dynptr->target);
}

}  // extern "C"

}  // namespace xb::runtime
