#pragma once

#include <sys/types.h>

#include "base/wire.hpp"

namespace xb::broker {

// False if none comes in that time; -1 waits for ever.
bool await_connection(int listening, int timeout_ms = -1);
// Empty if another has taken it, or this process is out of fds.
Fd accept_connection(int listening);

// The process at the other end of a Unix socket. EPERM unless it is root's.
Result<pid_t> trusted_peer(int socket);

// Fails unless an fd that was sent to us is a seccomp listener.
Result<> check_is_listener(const SharedFd& fd);

}  // namespace xb::broker
