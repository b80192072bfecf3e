#include "broker/netlink/syscalls.hpp"

#include <sys/syscall.h>

#include "broker/netlink/receive.hpp"
#include "broker/netlink/send.hpp"
#include "broker/netlink/window.hpp"

namespace xb::broker {
namespace {

// All are repeatable: most only pass through, and the others go on from their receipts.
constexpr Syscall kNetlinkSyscalls[] = {
    {SYS_socket, "socket", create_route_socket, true},
    {SYS_dup, "dup", duplicate_in_window, true},
    {SYS_fcntl, "fcntl", duplicate_in_window, true},
    {SYS_dup2, "dup2", note_escape_from_window, true},
    {SYS_dup3, "dup3", note_escape_from_window, true},
    {SYS_sendto, "sendto", send_in_window, true},
    {SYS_sendmsg, "sendmsg", send_in_window, true},
    {SYS_sendmmsg, "sendmmsg", send_in_window, true},
    {SYS_write, "write", send_in_window, true},
    {SYS_writev, "writev", send_in_window, true},
    {SYS_pwritev2, "pwritev2", send_in_window, true},
    {SYS_recvfrom, "recvfrom", receive_in_window, true},
    {SYS_recvmsg, "recvmsg", receive_in_window, true},
    {SYS_recvmmsg, "recvmmsg", receive_in_window, true},
    {SYS_read, "read", receive_in_window, true},
    {SYS_readv, "readv", receive_in_window, true},
    {SYS_preadv2, "preadv2", receive_in_window, true},
};

}  // namespace

std::span<const Syscall> netlink_syscalls() { return kNetlinkSyscalls; }

}  // namespace xb::broker
