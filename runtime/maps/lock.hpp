#pragma once

#include "runtime/maps/shared.hpp"

// Locks in shared memory, for writers and for bpf_spin_lock. The word is 0 or names the process
// that holds it, so a waiter can tell that the holder has died and take over.
namespace xb::runtime {

// True if the lock was taken over, and what it guards may be half changed.
extern "C" bool xb_lock_acquire(u32* word);

// False unless the lock was free.
extern "C" bool xb_lock_try(u32* word);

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
