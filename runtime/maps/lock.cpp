#include "runtime/maps/lock.hpp"

#include <pthread.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <ctime>

#include "runtime/helpers/clock.hpp"

namespace xb::runtime {
namespace {

// A held word is a mark above a name, so that garbage seldom looks like a live holder.
constexpr u32 kNameMask = (1U << kLockNameBits) - 1;
constexpr u32 kHeldMark = 0xb5c00000;

constexpr u32 kSpinsBeforeNap = 1000;
constexpr timespec kNap = {.tv_nsec = 50'000};
// Some 5 ms.
constexpr u32 kNapsBetweenReports = 40;

u32 own_token = 0;
const LockPeers* lock_peers = nullptr;

void refresh_token() { own_token = kHeldMark | static_cast<u32>(::getpid()); }

[[gnu::constructor]] void start_tokens() {
  refresh_token();
  ::pthread_atfork(nullptr, nullptr, refresh_token);
}

bool names_live_process(u32 token) {
  const u32 name = token & kNameMask;
  if ((token & ~kNameMask) != kHeldMark || name == 0) return false;
  if (lock_peers != nullptr) return lock_peers->is_alive(name);
  return ::kill(static_cast<pid_t>(name), 0) == 0 || errno != ESRCH;
}

XB_INLINE bool take_from(u32& word, u32 holder, u32 successor = own_token) {
  // A full barrier, on which signs and an LRU map's evictions rely.
  return __atomic_compare_exchange_n(&word, &holder, successor, false, __ATOMIC_SEQ_CST,
                                     __ATOMIC_SEQ_CST);
}

bool spin_for(u32& word, u32 spins, u32 successor) {
  for (; spins > 0; --spins) {
    if (load(word) == 0 && take_from(word, 0, successor)) return true;
#if defined(__x86_64__)
    __builtin_ia32_pause();
#endif
  }
  return false;
}

[[gnu::noinline]] bool wait_for_lock(u32& word, u32 successor) {
  u64 since = 0;
  for (u32 naps = 1; !spin_for(word, kSpinsBeforeNap, successor); ++naps) {
    const u32 holder = load(word);
    if (holder == 0) continue;
    if (!names_live_process(holder) && take_from(word, holder, successor)) {
      if (lock_peers != nullptr) lock_peers->on_takeover();
      return true;
    }
    if (lock_peers != nullptr && naps % kNapsBetweenReports == 0) {
      const u64 now = nanoseconds_on(CLOCK_MONOTONIC);
      if (since == 0) since = now;
      lock_peers->on_waiting(holder & kNameMask, static_cast<u32>((now - since) / 1'000'000));
    }
    ::nanosleep(&kNap, nullptr);
  }
  return false;
}

}  // namespace

void join_lock_peers(u32 own_name, const LockPeers& peers) {
  own_token = kHeldMark | own_name;
  lock_peers = &peers;
}

bool xb_lock_try(u32* word) { return take_from(*word, 0); }

bool xb_lock_acquire(u32* word) { return !take_from(*word, 0) && wait_for_lock(*word, own_token); }

bool xb_lock_try_signed(u32* word, u32* sign) {
  store(*sign, own_token);
  if (take_from(*word, 0)) return true;
  release_lock(*sign);
  return false;
}

bool outwait(u32& sign) { return load(sign) != 0 && wait_for_lock(sign, 0); }

}  // namespace xb::runtime
