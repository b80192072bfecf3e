#include "broker/calls/windows.hpp"

#include <sys/resource.h>
#include <sys/stat.h>

#include <algorithm>

#include "base/log.hpp"
#include "base/scope_guard.hpp"

namespace xb::broker {
namespace {

constexpr rlim_t kEndOfFirstWindow = kNetlinkWindows[0] + kNetlinkWindowSize;

// A range of fd numbers.
struct Window {
  rlim_t first = 0;
  rlim_t end = 0;
};

std::vector<Window> windows_under(WindowUse use, const rlimit& limit) {
  std::vector<Window> windows;
  const auto add = [&](int netlink_window, int size) {
    const rlim_t first = first_in_window(use, netlink_window, size);
    windows.push_back({first, first + size});
  };
  if (const auto low = low_netlink_window(limit.rlim_max)) add(*low, kLowWindowSize);
  for (const int first : kNetlinkWindows) {
    if (static_cast<rlim_t>(first) < limit.rlim_max) add(first, kNetlinkWindowSize);
  }
  return windows;
}

rlimit open_file_limit(pid_t process) {
  rlimit limit = {kEndOfFirstWindow, kEndOfFirstWindow};
  ::prlimit(process, RLIMIT_NOFILE, nullptr, &limit);
  return limit;
}

bool is_free(const Client& client, rlim_t number) {
  struct stat status {};
  return ::lstat(client.proc_path(fmt::format("fd/{}", number)).c_str(), &status) != 0 &&
         errno == ENOENT;
}

// Injecting an fd replaces whatever has taken its number meanwhile. So we look where the client's
// other threads will open a file last: at the top of a window that its own fds have not reached.
std::optional<int> free_window_number(const Client& client, std::vector<Window> windows,
                                      rlim_t lowest, rlim_t limit) {
  std::erase_if(windows, [&](const Window& window) { return window.first >= limit; });
  if (windows.size() > 1 && !is_free(client, windows.front().first)) {
    std::stable_partition(windows.begin(), windows.end(),
                          [&](const Window& window) { return is_free(client, window.first); });
  }
  for (const Window& window : windows) {
    for (rlim_t end = std::min(window.end, limit); end > std::max(window.first, lowest); --end) {
      if (is_free(client, end - 1)) return end - 1;
    }
  }
  return std::nullopt;
}

}  // namespace

Result<std::optional<int>> FdWindows::place(Call& call, int socket, bool close_on_exec,
                                            u32 lowest) {
  const pid_t process = TRY(call.client.credentials())->process;
  const auto turn = numbering_.take(process, call.let_others_run);

  const rlimit limit = open_file_limit(process);
  if (lowest >= limit.rlim_cur) return std::nullopt;
  // The limit counts only while an fd is made, so a low one is lifted for just that long. Lifting
  // the hard one takes CAP_SYS_RESOURCE.
  rlimit lifted = limit;
  for (const rlim_t wanted : {kEndOfFirstWindow, std::min(kEndOfFirstWindow, limit.rlim_max)}) {
    const rlimit attempt = {wanted, std::max(wanted, limit.rlim_max)};
    if (lifted.rlim_cur >= wanted) break;
    if (::prlimit(process, RLIMIT_NOFILE, &attempt, nullptr) == 0) lifted = attempt;
  }
  const ScopeGuard restore_limit([&] {
    if (lifted.rlim_cur != limit.rlim_cur) ::prlimit(process, RLIMIT_NOFILE, &limit, nullptr);
  });

  if (lifted.rlim_max <= kNetlinkWindows[0]) {
    log::info(
        "process {} has a low hard RLIMIT_NOFILE, and can attach only if `run` started with it",
        process);
  }
  const auto number =
      free_window_number(call.client, windows_under(use_, lifted), lowest, lifted.rlim_cur);
  if (number) TRY(call.client.install_fd(socket, *number, close_on_exec));
  return number;
}

bool FdWindows::holds(const Client& client, u32 number) const {
  const std::vector<Window> windows = windows_under(use_, open_file_limit(client.thread()));
  return std::any_of(windows.begin(), windows.end(), [&](const Window& window) {
    return number >= window.first && number < window.end;
  });
}

}  // namespace xb::broker
