#include "dataplane/test_run/repeater.hpp"

#include <algorithm>
#include <array>
#include <limits>

#include "runtime/helpers/clock.hpp"

namespace xb::dataplane {
namespace {

constexpr u64 kTurnNanoseconds = 500'000;
// Batches grow until they take this long, when reading the clock no longer shows in the mean.
constexpr u64 kBatchNanoseconds = 20'000;
constexpr u32 kRunsAtOnce = 256;

// Returns the last result.
template <typename Frame>
u32 run_batch(const ProgramRun& run, Frame* context, u32 count) {
  std::array<u32, kRunsAtOnce> results;
  for (;;) {
    const u32 done = run.on_several(context, 0, {results.data(), std::min(count, kRunsAtOnce)});
    count -= done;
    if (count == 0) return results[done - 1];
  }
}

}  // namespace

template <typename Frame>
void Repeater::take_turn(const ProgramRun& run, Frame* context) {
  const u64 start = runtime::nanoseconds_on(CLOCK_MONOTONIC);
  u64 now = start;
  while (!finished() && now - start < kTurnNanoseconds) {
    const u32 count = std::min(batch_size_, repeat_ - done_);
    return_value_ = run_batch(run, context, count);
    done_ += count;
    const u64 batch_start = std::exchange(now, runtime::nanoseconds_on(CLOCK_MONOTONIC));
    batch_size_ = now - batch_start < kBatchNanoseconds ? count * 2 : count / 2 + 1;
  }
  nanoseconds_ += now - start;
}

template void Repeater::take_turn(const ProgramRun&, runtime::XdpFrame*);
template void Repeater::take_turn(const ProgramRun&, runtime::SkbFrame*);

u32 Repeater::mean_nanoseconds() const {
  return std::min<u64>(nanoseconds_ / std::max(done_, 1U), std::numeric_limits<u32>::max());
}

}  // namespace xb::dataplane
