#pragma once

#include "runtime/maps/shared.hpp"

// Locks in shared memory, for writers and for bpf_spin_lock. The word is 0 or names the process
// that holds it, so a waiter can tell that the holder has died and take over.
namespace xb::runtime {

// The processes that share locks, each with a name of kLockNameBits. No lock is ever taken from one
// that lives: it would go on writing. Until a process joins others, names are pids.
class LockPeers {
 public:
  virtual ~LockPeers() = default;
  [[nodiscard]] virtual bool is_alive(u32 name) const = 0;
  // Called again and again while a thread waits, so that a hung holder can be ended.
  virtual void on_waiting(u32 holder, u32 waited_ms) const = 0;
  // Called before the repair, which can take long.
  virtual void on_takeover() const = 0;
};
constexpr u32 kLockNameBits = 22;
// Before any other thread starts.
void join_lock_peers(u32 own_name, const LockPeers& peers);

// True if the lock was taken over, and what it guards may be half changed.
extern "C" bool xb_lock_acquire(u32* word);

// False unless the lock was free.
extern "C" bool xb_lock_try(u32* word);

// `xb_lock_try`, which first writes our name in `sign` and takes it back if it fails. Only one
// thread ever raises a sign, and it lowers it with `release_lock`. Whoever takes some other lock
// and then outwaits the sign excludes that thread, if the thread checks that lock after this call.
extern "C" bool xb_lock_try_signed(u32* word, u32* sign);
// Returns once the sign is down. True if its owner had died, as for `xb_lock_acquire`.
bool outwait(u32& sign);

XB_INLINE void release_lock(u32& word) { store(word, 0); }

class LockGuard {
 public:
  explicit LockGuard(u32& word) : word_(word), taken_over_(xb_lock_acquire(&word)) {}
  LockGuard(const LockGuard&) = delete;
  LockGuard& operator=(const LockGuard&) = delete;
  ~LockGuard() { release_lock(word_); }

  [[nodiscard]] bool taken_over() const { return taken_over_; }

 private:
  u32& word_;
  bool taken_over_;
};

}  // namespace xb::runtime
