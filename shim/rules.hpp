#pragma once

#include <cerrno>
#include <vector>

#include "base/types.hpp"

namespace xb::shim {

// Holds if (argument & mask) == value.
struct Condition {
  u32 argument = 0;
  u64 mask = 0;
  u64 value = 0;
};

// Matches a system call when all of its conditions hold.
struct Rule {
  const char* syscall;
  std::vector<Condition> conditions;
};

// The fd numbers on which sends and receives are trapped. It is aligned to its size.
struct Window {
  int first = 0;
  int size = 0;
};

std::vector<Window> standard_windows();
// Those, and the low one if this process's limit on fds calls for it.
std::vector<Window> own_windows();

// The calls that go to the broker. Some names exist only on some architectures.
std::vector<Rule> trapped_calls(bool exact_procfs, const std::vector<Window>& windows);

// A prctl() that the kernel does not know, and that our filter fails with kMarkerErrno. Unlike an
// environment variable it cannot be lost or outlive the filter.
Rule marker_call();
constexpr int kMarkerErrno = EALREADY;

// Whether this process runs under our filter.
bool is_under_broker();

}  // namespace xb::shim
