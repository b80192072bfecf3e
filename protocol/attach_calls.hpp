#pragma once

#include <linux/if_packet.h>
#include <linux/if_tun.h>
#include <linux/perf_event.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include <array>
#include <utility>

#include "base/types.hpp"

// The calls beside bpf() and netlink that give the kernel a program's fd.
namespace xb::protocol {

using SocketOption = std::pair<int, int>;  // Its level and name.

constexpr std::array<SocketOption, 3> kProgramSocketOptions = {
    {{SOL_SOCKET, SO_ATTACH_BPF},
     {SOL_SOCKET, SO_ATTACH_REUSEPORT_EBPF},
     {SOL_PACKET, PACKET_FANOUT_DATA}}};

// The first takes the fd itself, and the others its address.
constexpr std::array<u32, 3> kProgramIoctls = {PERF_EVENT_IOC_SET_BPF, TUNSETSTEERINGEBPF,
                                               TUNSETFILTEREBPF};

}  // namespace xb::protocol
