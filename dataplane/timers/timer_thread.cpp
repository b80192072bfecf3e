#include "dataplane/timers/timer_thread.hpp"

#include <sys/prctl.h>

#include <algorithm>

#include "base/log.hpp"
#include "base/scope_guard.hpp"
#include "runtime/helpers/clock.hpp"
#include "runtime/maps/access.hpp"
#include "runtime/maps/timer.hpp"

namespace xb::dataplane {
namespace {

using runtime::nanoseconds_on;
using runtime::Timer;

constexpr int kVisitsPerTurn = 64;

thread_local bool is_timer_thread = false;

// The kernel takes times as signed, so one with the top bit set lies in the past.
u64 deadline_of(clockid_t clock, u64 nanoseconds, bool absolute) {
  i64 delay = std::max<i64>(static_cast<i64>(nanoseconds), 0);
  if (absolute) delay = std::max<i64>(delay - static_cast<i64>(nanoseconds_on(clock)), 0);
  return nanoseconds_on(CLOCK_MONOTONIC) + delay;
}

}  // namespace

TimerThread::TimerThread(CpuSlots& slots, const ObjectStore& store, const runtime::Objects& objects,
                         runtime::Host& host)
    : slots_(slots), store_(store), objects_(objects), host_(host) {
  host_.timers = this;
}

TimerThread::~TimerThread() {
  finish();
  host_.timers = nullptr;
}

void TimerThread::start_firing() {
  if (thread_.joinable()) return;
  thread_ = std::thread([this] { serve(); });
  for (const auto& [memory, id] : std::map(map_ids_)) {
    if (const runtime::Map* map = objects_.find_map(id)) on_map_loaded(*map);
  }
}

void TimerThread::finish() {
  queue_.close();
  if (thread_.joinable()) thread_.join();
}

i64 TimerThread::init(Timer& timer, u32 clock) {
  Timer::Setup unused{};
  if (!timer.setup.compare_exchange_strong(unused, {.clock_plus_one = clock + 1})) return -EBUSY;
  timer.deadline = 0;
  return 0;
}

i64 TimerThread::set_callback(Timer& timer, runtime::Function callback) {
  const std::optional<CallbackId> id = store_.identify_callback(callback);
  if (!id) return -ENOENT;
  const Timer::Setup before = timer.update([&](Timer::Setup& setup) {
    setup.program_id = id->program_id;
    setup.callback = id->index;
  });
  if (before.clock_plus_one == 0) return -EINVAL;
  // It may have been parked for want of its former program.
  if (before.program_id != id->program_id) schedule(timer);
  return 0;
}

i64 TimerThread::start(const runtime::Execution& execution, Timer& timer, u64 nanoseconds,
                       u64 flags) {
  const Timer::Setup setup = timer.update([&](Timer::Setup& next) { next.cpu = execution.cpu; });
  if (setup.program_id == 0 || objects_.find_program(setup.program_id) == nullptr) return -EINVAL;
  const u64 deadline =
      deadline_of(setup.clock_plus_one - 1, nanoseconds, (flags & abi::kTimerAbsolute) != 0);
  const u64 previous = timer.deadline.exchange(deadline);
  // Putting a timer off, as an idle timeout does on every packet, takes no lock: the visit that
  // is planned already finds the new deadline.
  if (previous == 0 || previous > deadline) schedule(timer);
  return 0;
}

i64 TimerThread::cancel(Timer& timer) {
  if (running_ == &timer && is_timer_thread) return -EDEADLK;
  const Timer::Setup before = timer.update([](Timer::Setup& setup) { setup.program_id = 0; });
  if (before.clock_plus_one == 0) return -EINVAL;
  while (running_ == &timer) std::this_thread::yield();
  return timer.deadline.exchange(0) != 0 ? 1 : 0;
}

void TimerThread::on_map_loaded(const runtime::Map& map) {
  if (map.shape.timer_offset == runtime::kNoField) return;
  {
    const std::lock_guard lock(mutex_);
    // Whatever started within this memory has been unmapped.
    map_ids_.erase(map_ids_.lower_bound(map.memory),
                   map_ids_.lower_bound(map.memory + runtime::memory_size(map.shape)));
    map_ids_[map.memory] = map.id;
  }
  if (!thread_.joinable()) return;
  runtime::visit_timers(map, [this](const Timer& timer) {
    schedule(timer);
    return true;
  });
}

void TimerThread::on_program_loaded() {
  const std::lock_guard lock(mutex_);
  for (const TimerPlace& place : std::exchange(parked_, {})) queue_.add({.place = place});
}

void TimerThread::schedule(const Timer& timer) {
  const u64 deadline = timer.deadline;
  if (deadline == 0) return;
  const auto* address = reinterpret_cast<const u8*>(&timer);
  const std::lock_guard lock(mutex_);
  auto owner = map_ids_.upper_bound(address);
  if (owner == map_ids_.begin()) return;
  --owner;
  const TimerPlace place{owner->second, static_cast<u64>(address - owner->first)};
  queue_.add({deadline, place, static_cast<u32>(timer.setup.load().cpu % slots_.count())});
}

void TimerThread::serve() {
  is_timer_thread = true;
  pthread_setname_np(pthread_self(), "timers");
  ::prctl(PR_SET_TIMERSLACK, 1);
  while (const std::optional<u32> cpu = queue_.wait_until_due()) {
    const CpuSlots::Held slot = slots_.hold(*cpu);
    slot.execution().surroundings = {.stack_top = __builtin_frame_address(0)};
    for (int i = 0; i < kVisitsPerTurn; ++i) {
      const std::optional<TimerQueue::Visit> due = queue_.take_due(*cpu);
      if (!due) break;
      visit(slot.execution(), due->place);
    }
  }
}

void TimerThread::visit(runtime::Execution& execution, const TimerPlace& place) {
  const runtime::Map* map = objects_.find_map(place.map_id);
  if (map == nullptr) return;
  Timer& timer = *reinterpret_cast<Timer*>(map->memory + place.offset);
  // Set before the setup is read: `cancel` then either sees this, or has removed the callback.
  running_ = &timer;
  const ScopeGuard done([this] { running_ = nullptr; });

  const Timer::Setup setup = timer.setup;
  u64 deadline = timer.deadline;
  if (deadline == 0 || setup.program_id == 0) return;
  if (deadline > nanoseconds_on(CLOCK_MONOTONIC) || setup.cpu % slots_.count() != execution.cpu) {
    return schedule(timer);
  }
  const CallbackId id{static_cast<u32>(setup.program_id), static_cast<u32>(setup.callback)};
  const runtime::Function callback = callback_or_park(id, place);
  if (callback == nullptr) return;
  if (!timer.deadline.compare_exchange_strong(deadline, 0)) return schedule(timer);

  u8* value = map->memory + place.offset - map->shape.timer_offset;
  u32 index = 0;
  const void* key = runtime::key_of(*map, value, index);
  execution.tail_calls = 0;
  callback(&execution, reinterpret_cast<u64>(map), reinterpret_cast<u64>(key),
           reinterpret_cast<u64>(value), 0, 0);
}

// After a restart, maps are loaded before the programs that their timers call.
runtime::Function TimerThread::callback_or_park(CallbackId id, const TimerPlace& place) {
  const std::lock_guard lock(mutex_);
  const runtime::Function callback = store_.find_callback(id);
  // A callback is known just before its program is, and could not yet start its timer again.
  if (callback != nullptr && objects_.find_program(id.program_id) != nullptr) return callback;
  if (parked_.empty()) log::info("timers wait for program {}, which is not loaded", id.program_id);
  parked_.insert(place);
  return nullptr;
}

}  // namespace xb::dataplane
