#pragma once

#include <span>

#include "broker/calls/call.hpp"

namespace xb::broker {

// Creating, sending on and receiving from route netlink sockets.
std::span<const Syscall> netlink_syscalls();

}  // namespace xb::broker
