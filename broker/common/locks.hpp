#pragma once

#include <condition_variable>
#include <cstdlib>
#include <mutex>

#include "base/log.hpp"
#include "base/types.hpp"

namespace xb::broker {

// The lock order. A thread that holds a lock may take only those of a later rank. Nothing that
// waits for a compiler, a client or a dataplane's restart runs under any of them.
enum class Rank : u8 {
  reaping,         // Registry, across the destructors of objects.
  network_events,  // Networks, across its listeners.
  attaching,       // Attachments, across a change.
  ports,           // Ports.
  handles,         // Handles, across a change.
  route_updates,   // A Mirror, while it reads the kernel's routes.
  sending,         // The Publisher and a Mirror, across a change and its message.
  streams,         // Each kind of stream.
  timers,          // TimerCallbacks.
  sessions,        // Sessions.
  channel,         // A request to the dataplane or bpffs, until its answer.
  table,           // Any part's own data, briefly.
  registry,        // Late, because dropping a reference to an object takes it.
  records,         // The records on disk.
};

#ifdef XB_CHECK_LOCK_ORDER
inline thread_local u32 held_ranks = 0;  // A bit for each.

inline bool may_take(Rank rank) { return held_ranks >> static_cast<u32>(rank) == 0; }
inline void toggle_held(Rank rank) { held_ranks ^= 1U << static_cast<u32>(rank); }
#else
inline bool may_take(Rank /*rank*/) { return true; }
inline void toggle_held(Rank /*rank*/) {}
#endif

inline void require_lock_order(Rank next) {
  if (may_take(next)) return;
  log::error("the lock order is broken at rank {}", static_cast<u32>(next));
  std::abort();
}

inline void require_no_lock() { require_lock_order(Rank{}); }

class Mutex {
 public:
  explicit Mutex(Rank rank) : rank_(rank) {}

  void lock() {
    require_lock_order(rank_);
    mutex_.lock();
    toggle_held(rank_);
  }
  void unlock() {
    toggle_held(rank_);
    mutex_.unlock();
  }

 private:
  std::mutex mutex_;
  Rank rank_;
};

}  // namespace xb::broker
