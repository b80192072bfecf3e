#include "broker/calls/sockets.hpp"

#include <poll.h>
#include <sys/socket.h>

#include <chrono>
#include <thread>

#include "base/files.hpp"
#include "base/log.hpp"
#include "base/procfs.hpp"
#include "base/types.hpp"

namespace xb::broker {

bool await_connection(int listening, int timeout_ms) {
  pollfd waiting{.fd = listening, .events = POLLIN};
  return ::poll(&waiting, 1, timeout_ms) > 0;
}

Fd accept_connection(int listening) {
  Fd connection(::accept4(listening, nullptr, nullptr, SOCK_CLOEXEC));
  if (connection || errno == EAGAIN || errno == ECONNABORTED) return connection;
  log::warning("cannot accept a connection: {}", Error{errno}.text());
  std::this_thread::sleep_for(std::chrono::milliseconds(200));
  return {};
}

Result<pid_t> trusted_peer(int socket) {
  ucred peer{};
  socklen_t size = sizeof(peer);
  TRY(checked(::getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &size), "SO_PEERCRED"));
  if (peer.uid == 0 || peer.uid == ::geteuid()) return peer.pid;
  return fail(EPERM, "only root may use the broker; try sudo");
}

Result<> check_is_listener(const SharedFd& fd) {
  if (fd && link_target(path_of_fd(fd->get())) == "anon_inode:seccomp notify") return {};
  return fail(EBADF, "no seccomp listener was sent");
}

}  // namespace xb::broker
