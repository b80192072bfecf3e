#include "broker/files/xdp_sockets.hpp"

#include <linux/capability.h>
#include <linux/if_xdp.h>
#include <sys/syscall.h>

#include "broker/calls/windows.hpp"

namespace xb::broker {
namespace {

Result<Reply> create_socket(Networks& networks, ClientSockets& sockets, FdWindows& windows,
                            Call& call) {
  if (static_cast<int>(call.args[0]) != AF_XDP) return Reply::leave_to_kernel();
  const int type = static_cast<int>(call.args[1]);
  call.let_others_run();
  const auto network = TRY(networks.of_client(call.client));
  if (!TRY(call.client.capable_over(network->fd()->get(), CAP_NET_RAW))) return fail(EPERM);
  const Fd socket = TRY(sockets.create(network, type, static_cast<int>(call.args[2])));
  const auto number = TRY(windows.place(call, socket.get(), (type & SOCK_CLOEXEC) != 0));
  if (!number) return fail(EMFILE, "no fd number at which we trap an AF_XDP socket's bind is free");
  return Reply::success(*number);
}

Result<Reply> bind_socket(ClientSockets& sockets, Call& call) {
  const Result<Fd> socket = call.client.copy_fd(static_cast<int>(call.args[0]));
  if (!socket || !is_xdp_socket(*socket).value_or(false) || !sockets.has(*socket))
    return Reply::leave_to_kernel();
  const auto size = static_cast<u32>(call.args[2]);
  if (size < sizeof(sockaddr_xdp) || size > sizeof(sockaddr_storage)) return fail(EINVAL);
  auto address = TRY(call.client.read_value<sockaddr_xdp>(call.args[1]));
  if (address.sxdp_family != AF_XDP) return fail(EINVAL);
  Fd owner_of_memory;
  if ((address.sxdp_flags & XDP_SHARED_UMEM) != 0) {
    // A bad fd goes on as -1, since the kernel has other errors to report first.
    Result<Fd> copy = call.client.copy_fd(static_cast<int>(address.sxdp_shared_umem_fd));
    if (copy) owner_of_memory = std::move(*copy);
    address.sxdp_shared_umem_fd = owner_of_memory.get();
  }
  call.let_others_run();
  TRY(sockets.bind(*socket, address));
  return Reply::success();
}

}  // namespace

std::vector<Syscall> xdp_socket_syscalls(Networks& networks, ClientSockets& sockets) {
  const auto windows = std::make_shared<FdWindows>(WindowUse::xdp_sockets);
  const auto create = [&networks, &sockets, windows](Call& call) {
    return create_socket(networks, sockets, *windows, call);
  };
  return {{SYS_socket, "socket", create, true},
          {SYS_bind, "bind", std::bind_front(bind_socket, std::ref(sockets)), true}};
}

}  // namespace xb::broker
