#pragma once

#include "broker/calls/call.hpp"

// Keeps route netlink sockets at the fd numbers where the seccomp filter sees their traffic.
//
// One that gets out all the same talks to the kernel alone. It cannot attach there, because our
// program fds mean nothing to the kernel, nor detach, because a link holds our steering program.
// But where that program is in another mode or absent, the kernel acknowledges the detach.
namespace xb::broker {

// socket(AF_NETLINK, type, NETLINK_ROUTE)
Result<Reply> create_route_socket(Call& call);
// dup, and fcntl with F_DUPFD or F_DUPFD_CLOEXEC.
Result<Reply> duplicate_in_window(Call& call);
// dup2 and dup3, whose number is not ours to choose.
Result<Reply> note_escape_from_window(Call& call);

}  // namespace xb::broker
