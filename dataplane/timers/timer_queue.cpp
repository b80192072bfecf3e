#include "dataplane/timers/timer_queue.hpp"

#include <utility>

#include "runtime/helpers/clock.hpp"

namespace xb::dataplane {

void TimerQueue::add(const Visit& visit) {
  const std::lock_guard lock(mutex_);
  const auto [planned, is_new] = by_place_.try_emplace(visit.place, visit);
  if (!is_new) {
    if (planned->second.time <= visit.time) return;
    by_time_.erase(std::exchange(planned->second, visit));
  }
  const auto position = by_time_.insert(visit).first;
  if (position == by_time_.begin()) changed_.notify_one();
}

std::optional<TimerQueue::Visit> TimerQueue::take_due(u32 cpu) {
  const std::lock_guard lock(mutex_);
  if (by_time_.empty()) return std::nullopt;
  const Visit next = *by_time_.begin();
  if (next.cpu != cpu || next.time > runtime::nanoseconds_on(CLOCK_MONOTONIC)) return std::nullopt;
  by_time_.erase(by_time_.begin());
  by_place_.erase(next.place);
  return next;
}

std::optional<u32> TimerQueue::wait_until_due() {
  // Also keeps a far deadline from overflowing the wait.
  constexpr u64 kLongestWait = 3600 * runtime::kNanosecondsPerSecond;
  std::unique_lock lock(mutex_);
  while (!closed_) {
    u64 wait = kLongestWait;
    if (!by_time_.empty()) {
      const Visit& next = *by_time_.begin();
      const u64 now = runtime::nanoseconds_on(CLOCK_MONOTONIC);
      if (next.time <= now) return next.cpu;
      wait = std::min(wait, next.time - now);
    }
    changed_.wait_for(lock, std::chrono::nanoseconds(wait));
  }
  return std::nullopt;
}

void TimerQueue::close() {
  const std::lock_guard lock(mutex_);
  closed_ = true;
  changed_.notify_one();
}

}  // namespace xb::dataplane
