#pragma once

#include <span>

#include "broker/calls/call.hpp"

namespace xb::broker {

// Takes over what the predecessor knew of calls in flight. Call it before any is served.
Result<> start_netlink(Broker& broker);

// Creating, sending on and receiving from route netlink sockets.
std::span<const Syscall> netlink_syscalls();

}  // namespace xb::broker
