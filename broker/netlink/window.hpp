#pragma once

#include "broker/client/call.hpp"

// Keeps route netlink sockets at the fd numbers where the seccomp filter sees their traffic.
//
// One that gets out all the same talks to the kernel alone. It cannot attach there, because our
// program fds mean nothing to the kernel, nor detach, because a link holds our steering program.
// But where that program is in another mode or absent, the kernel acknowledges the detach.
namespace xb::broker {
std::vector<Syscall> netlink_window_syscalls();

}  // namespace xb::broker
