#include "broker/netlink/window.hpp"

#include <linux/capability.h>
#include <linux/netlink.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include "base/log.hpp"
#include "broker/calls/windows.hpp"
#include "broker/netlink/client_socket.hpp"
#include "broker/network/namespace.hpp"

namespace xb::broker {
namespace {

void warn_of_escape(const Client& client, const char* cause) {
  log::warning(
      "thread {} has a route netlink socket that we cannot follow, because {}; it can neither "
      "attach nor detach",
      client.thread(), cause);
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

Result<Reply> create_route_socket(FdWindows& windows, Call& call) {
  if (static_cast<int>(call.args[0]) != AF_NETLINK ||
      static_cast<int>(call.args[2]) != NETLINK_ROUTE) {
    return Reply::leave_to_kernel();
  }
  const int type = static_cast<int>(call.args[1]);
  const bool close_on_exec = (type & SOCK_CLOEXEC) != 0;
  Fd socket = TRY(open_as_client(call.client, type));
  if (const auto number = TRY(windows.place(call, socket.get(), close_on_exec))) {
    return Reply::success(*number);
  }
  // Most such sockets only look up addresses, which must go on working.
  warn_of_escape(call.client, "no fd number that we trap is free under its RLIMIT_NOFILE");
  return Reply::new_fd(std::move(socket), close_on_exec);
}

// dup, and fcntl with F_DUPFD or F_DUPFD_CLOEXEC.
Result<Reply> duplicate_in_window(FdWindows& windows, Call& call) {
  const bool by_fcntl = call.number == SYS_fcntl;
  const int command = by_fcntl ? static_cast<int>(call.args[1]) : F_DUPFD;
  if (command != F_DUPFD && command != F_DUPFD_CLOEXEC) return Reply::leave_to_kernel();
  const auto socket = TRY(ClientSocket::of(call.client, static_cast<int>(call.args[0])));
  if (!socket) return Reply::leave_to_kernel();

  const u32 lowest = by_fcntl ? static_cast<u32>(call.args[2]) : 0;
  const auto number = TRY(windows.place(call, socket->fd(), command == F_DUPFD_CLOEXEC, lowest));
  if (number) return Reply::success(*number);
  warn_of_escape(call.client, "no fd number that we trap is free for its duplicate");
  return Reply::leave_to_kernel();
}

// dup2 and dup3, whose number is not ours to choose.
Result<Reply> note_escape_from_window(const FdWindows& windows, Call& call) {
  if (!TRY(ClientSocket::of(call.client, static_cast<int>(call.args[0])))) {
    return Reply::leave_to_kernel();
  }
  if (!windows.holds(call.client, static_cast<u32>(call.args[1]))) {
    warn_of_escape(call.client, "it has moved it to an fd number of its own choice");
  }
  return Reply::leave_to_kernel();
}

}  // namespace

std::vector<Syscall> netlink_window_syscalls() {
  const auto windows = std::make_shared<FdWindows>(WindowUse::route_sockets);
  const auto create = [windows](Call& call) { return create_route_socket(*windows, call); };
  const auto copy = [windows](Call& call) { return duplicate_in_window(*windows, call); };
  const auto note = [windows](Call& call) { return note_escape_from_window(*windows, call); };
  return {{SYS_socket, "socket", create, true},
          {SYS_dup, "dup", copy, true},
          {SYS_fcntl, "fcntl", copy, true},
          {SYS_dup2, "dup2", note, true},
          {SYS_dup3, "dup3", note, true}};
}

}  // namespace xb::broker
