#pragma once

#include <malloc.h>
#include <pthread.h>
#include <system_error>
#include <thread>
#include "base/result.hpp"

namespace xb {

// A detached thread. If there is none to be had, `work` is destroyed without having run.
template <typename Work>
Result<> start_thread(Work work) {
  try {
    std::thread(std::move(work)).detach();
    return {};
  } catch (const std::system_error& error) {
    return fail(ENOMEM, "cannot start a thread: {}", error.what());
  }
}

// For a process with many threads, most of them idle, which would otherwise take 8 MiB of address
// space each, and 64 MiB for an arena of malloc's.
inline void make_threads_small() {
  constexpr size_t kStackSize = 1 << 20;
  pthread_attr_t attributes;
  ::pthread_attr_init(&attributes);
  ::pthread_attr_setstacksize(&attributes, kStackSize);
  ::pthread_setattr_default_np(&attributes);
  ::pthread_attr_destroy(&attributes);
  ::mallopt(M_ARENA_MAX, 4);
}

}  // namespace xb
