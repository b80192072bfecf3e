#include "runtime/maps/lock.hpp"

#include <pthread.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <ctime>

namespace xb::runtime {
namespace {

// A held word is a mark above a pid, so that garbage seldom looks like a live holder.
constexpr u32 kPidMask = (1U << 22) - 1;
constexpr u32 kHeldMark = 0xb5c00000;

constexpr u32 kSpinsBeforeNap = 1000;
constexpr timespec kNap = {.tv_nsec = 50'000};
// Some ten seconds: by then the pid is a stranger's, or its owner is as good as dead.
constexpr u32 kNapsBeforeTakeover = 100'000;

u32 own_token = 0;

void refresh_token() { own_token = kHeldMark | static_cast<u32>(::getpid()); }

[[gnu::constructor]] void start_tokens() {
  refresh_token();
  ::pthread_atfork(nullptr, nullptr, refresh_token);
}

bool names_live_process(u32 token) {
  const auto pid = static_cast<pid_t>(token & kPidMask);
  if ((token & ~kPidMask) != kHeldMark || pid == 0) return false;
  return token == own_token || ::kill(pid, 0) == 0 || errno != ESRCH;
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
  for (u32 naps = 0; !spin_for(word, kSpinsBeforeNap, successor); ++naps) {
    const u32 holder = load(word);
    if (holder == 0) continue;
    const bool abandoned = naps >= kNapsBeforeTakeover || !names_live_process(holder);
    if (abandoned && take_from(word, holder, successor)) return true;
    ::nanosleep(&kNap, nullptr);
  }
  return false;
}

}  // namespace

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
