#include "dataplane/test_run/repeater.hpp"

#include <algorithm>
#include <limits>

#include "runtime/helpers/clock.hpp"
#include "runtime/run_stats.hpp"

namespace xb::dataplane {
namespace {

constexpr u64 kTurnNanoseconds = 500'000;
// Batches grow until they take this long, when reading the clock no longer shows in the mean.
constexpr u64 kBatchNanoseconds = 20'000;

[[gnu::noinline]] u32 run_batch(runtime::Function program, runtime::Execution& execution,
                                void* context, u32 count) {
  u64 result = 0;
  for (; count > 0; --count) {
    execution.tail_calls = 0;
    result = program(&execution, reinterpret_cast<u64>(context), 0, 0, 0, 0);
  }
  return static_cast<u32>(result);
}

}  // namespace

Result<> Repeater::take_turn(runtime::Execution& execution, void* context) {
  const runtime::Function program = execution.objects->find_program(program_id_);
  if (program == nullptr) return fail(ENOENT, "program {} is not in the dataplane", program_id_);

  const u32 done_before = done_;
  const u64 start = runtime::nanoseconds_on(CLOCK_MONOTONIC);
  u64 now = start;
  while (!finished() && now - start < kTurnNanoseconds) {
    const u32 count = std::min(batch_size_, repeat_ - done_);
    return_value_ = run_batch(program, execution, context, count);
    done_ += count;
    const u64 batch_start = std::exchange(now, runtime::nanoseconds_on(CLOCK_MONOTONIC));
    batch_size_ = now - batch_start < kBatchNanoseconds ? count * 2 : count / 2 + 1;
  }
  nanoseconds_ += now - start;
  // A test run's frame goes nowhere, and the slot's next frame must not follow it.
  execution.redirect = {};

  runtime::RunStats* stats = execution.host->run_stats;
  if (stats != nullptr && stats->enabled)
    stats->count(program_id_, done_ - done_before, now - start);
  return {};
}

u32 Repeater::mean_nanoseconds() const {
  return std::min<u64>(nanoseconds_ / std::max(done_, 1U), std::numeric_limits<u32>::max());
}

}  // namespace xb::dataplane
