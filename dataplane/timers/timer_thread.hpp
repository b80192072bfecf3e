#pragma once

#include <thread>

#include "dataplane/objects/object_store.hpp"
#include "dataplane/timers/timer_queue.hpp"
#include "runtime/helpers/timers.hpp"

namespace xb::dataplane {

// Runs the callbacks of bpf_timers, each as the CPU that started it. Sets `host.timers`.
class TimerThread final : public runtime::Timers {
 public:
  TimerThread(CpuSlots& slots, const ObjectStore& store, const runtime::Objects& objects,
              runtime::Host& host);
  ~TimerThread();

  // No callback runs before the first or after the second, as another dataplane may run them then.
  void start_firing();
  void finish();

  i64 init(runtime::Timer& timer, u32 clock) override;
  i64 set_callback(runtime::Timer& timer, runtime::Function callback) override;
  i64 start(const runtime::Execution& execution, runtime::Timer& timer, u64 nanoseconds,
            u64 flags) override;
  i64 cancel(runtime::Timer& timer) override;

  void on_map_loaded(const runtime::Map& map) override;
  void on_program_loaded() override;

 private:
  void schedule(const runtime::Timer& timer);
  void serve();
  void visit(runtime::Execution& execution, const TimerPlace& place);
  runtime::Function callback_or_park(CallbackId id, const TimerPlace& place);

  CpuSlots& slots_;
  const ObjectStore& store_;
  const runtime::Objects& objects_;
  runtime::Host& host_;
  TimerQueue queue_;
  std::atomic<const runtime::Timer*> running_ = nullptr;

  std::mutex mutex_;
  std::map<const u8*, u32> map_ids_;  // Of the maps with timers, by where their memory starts.
  std::set<TimerPlace> parked_;       // Due, but their program is not loaded.

  std::thread thread_;
};

}  // namespace xb::dataplane
