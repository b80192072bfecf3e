#include <csetjmp>
#include <ctime>

#include "runtime/control_flow/symbols.hpp"
#include "runtime/maps/lock.hpp"
#include "runtime/streams/helpers.hpp"

namespace xb::runtime {

struct Guard::Landing {
  std::jmp_buf jump;
  Landing* outer;
  u32 outer_records;
  u64 stack_floor;
  u64 deadline;  // 0 until the first check, so that a short run never reads the clock.
};

namespace {

constexpr u64 kTimeLimitNanoseconds = 250'000'000;
constexpr u64 kStackLimit = 1 << 20;

// Time for which the thread was preempted does not count.
u64 thread_time() {
  timespec now{};
  ::clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
  return static_cast<u64>(now.tv_sec) * 1'000'000'000 + static_cast<u64>(now.tv_nsec);
}

[[noreturn]] void cancel(Execution& execution) {
  Guard& guard = execution.guard;
  if (guard.lock != nullptr) release_lock(*guard.lock);
  guard.lock = nullptr;
  while (guard.record_count > guard.landing->outer_records) {
    xb_ringbuf_discard(&execution, guard.records[--guard.record_count], 0);
  }
  ::_longjmp(guard.landing->jump, 1);
}

}  // namespace

u64 xb_guard_run(Execution* execution, u64 r1, u64 r2, u64 r3, u64 r4, u64 r5, Function program) {
  Guard& guard = execution->guard;
  Guard::Landing landing;
  landing.outer = guard.landing;
  landing.outer_records = guard.record_count;
  landing.stack_floor = landing.outer != nullptr
                            ? landing.outer->stack_floor
                            : reinterpret_cast<u64>(__builtin_frame_address(0)) - kStackLimit;
  landing.deadline = 0;
  guard.landing = &landing;
  if (_setjmp(landing.jump) != 0) {
    guard.landing = landing.outer;
    return 0;
  }
  const u64 result = program(execution, r1, r2, r3, r4, r5);
  guard.landing = landing.outer;
  return result;
}

u64 xb_guard_run_callback(Execution* execution, u64 r1, u64 r2, u64 r3, u64 r4, u64 r5,
                          Function callback) {
  if (execution->guard.landing != nullptr) return callback(execution, r1, r2, r3, r4, r5);
  return xb_guard_run(execution, r1, r2, r3, r4, r5, callback);
}

void xb_guard_check_time(Execution* execution) {
  Guard& guard = execution->guard;
  guard.rounds_left = Guard::kRoundsBetweenChecks;
  const u64 now = thread_time();
  if (guard.landing->deadline == 0) guard.landing->deadline = now + kTimeLimitNanoseconds;
  if (now >= guard.landing->deadline) cancel(*execution);
}

void xb_guard_check_depth(Execution* execution) {
  Guard& guard = execution->guard;
  if (reinterpret_cast<u64>(__builtin_frame_address(0)) < guard.landing->stack_floor) {
    cancel(*execution);
  }
  if (--guard.rounds_left == 0) xb_guard_check_time(execution);
}

void* find_guard_symbol(std::string_view name) {
  if (name == "xb_guard_run") return reinterpret_cast<void*>(&xb_guard_run);
  if (name == "xb_guard_run_callback") return reinterpret_cast<void*>(&xb_guard_run_callback);
  if (name == "xb_guard_check_time") return reinterpret_cast<void*>(&xb_guard_check_time);
  if (name == "xb_guard_check_depth") return reinterpret_cast<void*>(&xb_guard_check_depth);
  return nullptr;
}

}  // namespace xb::runtime
