#pragma once

#include "broker/client/call.hpp"
#include "broker/network/networks.hpp"
#include "broker/ports/client_sockets.hpp"

namespace xb::broker {

// socket() and bind() for AF_XDP. All else that a client does with the socket is the kernel's work.
std::vector<Syscall> xdp_socket_syscalls(Networks& networks, ClientSockets& sockets);

}  // namespace xb::broker
