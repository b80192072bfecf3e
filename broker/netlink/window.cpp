#include "broker/netlink/window.hpp"

#include <linux/capability.h>
#include <linux/netlink.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include <algorithm>

#include "base/log.hpp"
#include "base/scope_guard.hpp"
#include "broker/common/turns.hpp"
#include "broker/netlink/client_socket.hpp"
#include "broker/network/namespace.hpp"
#include "protocol/trap_window.hpp"

namespace xb::broker {
namespace {

constexpr rlim_t kEndOfFirstWindow = kNetlinkWindows[0] + kNetlinkWindowSize;

// A range of fd numbers.
struct Window {
  rlim_t first = 0;
  rlim_t end = 0;
};

std::vector<Window> windows_under(const rlimit& limit) {
  std::vector<Window> windows;
  if (const auto low = low_netlink_window(limit.rlim_max)) {
    windows.push_back({static_cast<rlim_t>(*low), static_cast<rlim_t>(*low + kLowWindowSize)});
  }
  for (const rlim_t first : kNetlinkWindows) {
    if (first < limit.rlim_max) windows.push_back({first, first + kNetlinkWindowSize});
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

void warn_of_escape(const Client& client, const char* cause) {
  log::warning(
      "thread {} has a route netlink socket that we cannot follow, because {}; it can neither "
      "attach nor detach",
      client.thread(), cause);
}

// Nothing if no number of at least `lowest` can be had in a window.
Result<std::optional<int>> place_in_window(Turns<>& numbering, Call& call, int socket,
                                           bool close_on_exec, u32 lowest) {
  const pid_t process = TRY(call.client.credentials())->process;
  const auto turn = numbering.take(process, call.let_others_run);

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
      free_window_number(call.client, windows_under(lifted), lowest, lifted.rlim_cur);
  if (number) TRY(call.client.install_fd(socket, *number, close_on_exec));
  return number;
}

// The kernel lets a socket do only what both its opener and its sender may. Whoever a client
// tricks into writing to it must not lend it our privilege.
Result<Fd> open_as_client(const Client& client, int type) {
  const auto network =
      TRY(NetworkNamespace::open(share(TRY(client.open_proc("ns/net", O_RDONLY)))));
  u64 capabilities = TRY(client.credentials())->capabilities();
  if (TRY(client.capable_over(network->fd()->get(), CAP_NET_ADMIN))) {
    capabilities |= u64{1} << CAP_NET_ADMIN;
  }
  Fd socket;
  TRY(network->run_inside([&]() -> Result<> {
    const Impersonation as_client(capabilities);
    socket = Fd(::socket(AF_NETLINK, type | SOCK_CLOEXEC, NETLINK_ROUTE));
    return socket ? Result<>{} : fail(errno);
  }));
  return socket;
}

Result<Reply> create_route_socket(Turns<>& numbering, Call& call) {
  if (static_cast<int>(call.args[0]) != AF_NETLINK ||
      static_cast<int>(call.args[2]) != NETLINK_ROUTE) {
    return Reply::leave_to_kernel();
  }
  const int type = static_cast<int>(call.args[1]);
  const bool close_on_exec = (type & SOCK_CLOEXEC) != 0;
  Fd socket = TRY(open_as_client(call.client, type));
  if (const auto number = TRY(place_in_window(numbering, call, socket.get(), close_on_exec, 0))) {
    return Reply::success(*number);
  }
  // Most such sockets only look up addresses, which must go on working.
  warn_of_escape(call.client, "no fd number that we trap is free under its RLIMIT_NOFILE");
  return Reply::new_fd(std::move(socket), close_on_exec);
}

// dup, and fcntl with F_DUPFD or F_DUPFD_CLOEXEC.
Result<Reply> duplicate_in_window(Turns<>& numbering, Call& call) {
  const bool by_fcntl = call.number == SYS_fcntl;
  const int command = by_fcntl ? static_cast<int>(call.args[1]) : F_DUPFD;
  if (command != F_DUPFD && command != F_DUPFD_CLOEXEC) return Reply::leave_to_kernel();
  const auto socket = TRY(ClientSocket::of(call.client, static_cast<int>(call.args[0])));
  if (!socket) return Reply::leave_to_kernel();

  const u32 lowest = by_fcntl ? static_cast<u32>(call.args[2]) : 0;
  const auto number =
      TRY(place_in_window(numbering, call, socket->fd(), command == F_DUPFD_CLOEXEC, lowest));
  if (number) return Reply::success(*number);
  warn_of_escape(call.client, "no fd number that we trap is free for its duplicate");
  return Reply::leave_to_kernel();
}

// dup2 and dup3, whose number is not ours to choose.
Result<Reply> note_escape_from_window(Call& call) {
  if (!TRY(ClientSocket::of(call.client, static_cast<int>(call.args[0])))) {
    return Reply::leave_to_kernel();
  }
  const rlim_t number = static_cast<u32>(call.args[1]);
  const std::vector<Window> windows = windows_under(open_file_limit(call.client.thread()));
  if (std::none_of(windows.begin(), windows.end(), [&](const Window& window) {
        return number >= window.first && number < window.end;
      })) {
    warn_of_escape(call.client, "it has moved it to an fd number of its own choice");
  }
  return Reply::leave_to_kernel();
}

}  // namespace

std::vector<Syscall> netlink_window_syscalls() {
  // By process: two of its threads must not pick the same fd number.
  const auto numbering = std::make_shared<Turns<>>();
  const auto create = [numbering](Call& call) { return create_route_socket(*numbering, call); };
  const auto copy = [numbering](Call& call) { return duplicate_in_window(*numbering, call); };
  return {{SYS_socket, "socket", create, true},
          {SYS_dup, "dup", copy, true},
          {SYS_fcntl, "fcntl", copy, true},
          {SYS_dup2, "dup2", note_escape_from_window, true},
          {SYS_dup3, "dup3", note_escape_from_window, true}};
}

}  // namespace xb::broker
