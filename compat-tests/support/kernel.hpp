#pragma once

#include <string>

// Which kernel a test runs on, and what to do where that is not the newest.
namespace compat {

// The running kernel, for what its verifier accepts and for the system calls that it has.
bool kernel_at_least(int major, int minor);
// The version to take expectations from: under the broker it is the newest, whatever the host runs.
// The runner sets it by $COMPAT_BEHAVES_AS.
bool behaves_as_at_least(int major, int minor);
// Only for a feature that, on some kernel, one side has and the other lacks.
bool under_broker();
// The broker needs AF_XDP sockets that take a frame in several buffers.
inline bool carries_jumbo_frames() { return !under_broker() || kernel_at_least(6, 6); }
// Some hosts refuse the helper even to root, and their refusal stands under the broker.
bool host_allows_adjust_meta();

// Prints a line that starts with "skipped:".
void report_skip(const std::string& reason);

}  // namespace compat

#define SKIP_UNLESS(condition, reason) \
  if (!(condition)) return ::compat::report_skip(reason)

// For a feature that the broker needs the kernel to have.
#define SKIP_BEFORE_LINUX(major, minor, feature)       \
  SKIP_UNLESS(::compat::kernel_at_least(major, minor), \
              "Linux before " #major "." #minor " lacks " feature)
