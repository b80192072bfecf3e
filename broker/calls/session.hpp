#pragma once

#include <linux/seccomp.h>

#include <atomic>

#include "base/shared_memory.hpp"
#include "broker/calls/dispatch.hpp"
#include "broker/state/vault.hpp"

namespace xb::broker {

// Serves one seccomp listener. One thread, the leader, receives a call and answers it, which costs
// no hand-over. When a call is slow, another thread takes the lead.
class Session : public std::enable_shared_from_this<Session> {
 public:
  struct Record {
    static constexpr RecordType kType{"session", 2};
    u64 number = 0;
    pid_t first_process = 0;
    SessionOptions options;
    SharedFd listener;
    // The kernel delivers a call only once, so each thread receives into a slot of this memory,
    // where the next broker finds it. Its `flags`, which the kernel leaves 0, tell if it has begun.
    SharedFd slots;
    [[nodiscard]] u64 key() const { return number; }
    XB_WIRE_FIELDS(number, first_process, options, listener, slots)
  };

  static constexpr u32 kMaxThreads = 1024;
  static constexpr u64 kSlotsSize = kMaxThreads * sizeof(seccomp_notif);

  Session(Dispatcher& dispatcher, Record record, Mapping slots, std::function<void()> on_end);

  static bool holds_call(const seccomp_notif& slot) { return slot.data.arch != 0; }

  // Answers the calls left in the slots, and serves new ones.
  void start();
  // Has another thread take the lead if the leader is in the same call as at the last check.
  // Tries again to start the threads that could not be had.
  void relieve_stalled_leader();

  [[nodiscard]] const Record& record() const { return record_; }
  [[nodiscard]] u64 calls() const { return calls_; }

 private:
  seccomp_notif& slot(u32 index) const { return slots_.as<seccomp_notif>()[index]; }
  Call call_in(const seccomp_notif& notification, std::function<void()> let_others_run) const;

  void start_thread_for(u32 slot_index);
  void run_thread(u32 slot_index);
  bool wait_for_lead();
  void lead(seccomp_notif& notification);
  bool receive(seccomp_notif& notification) const;
  void give_up_lead(u64 call_number);
  void wake_or_start_follower();

  Dispatcher& dispatcher_;
  Record record_;
  Mapping slots_;
  std::function<void()> on_end_;

  std::atomic<u64> calls_ = 0;
  // The number of the call that the leader is in, or 0. Whoever swaps it for 0 decides who leads.
  std::atomic<u64> leading_call_ = 0;
  u64 call_at_last_check_ = 0;

  Mutex mutex_{Rank::table};
  std::condition_variable_any lead_changed_;
  enum class Lead { vacant, taken, ended } lead_ = Lead::vacant;
  u32 followers_ = 0;
  std::vector<u32> free_slots_;
  std::vector<u32> slots_without_thread_;
};

}  // namespace xb::broker
