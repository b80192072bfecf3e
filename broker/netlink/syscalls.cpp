#include "broker/netlink/syscalls.hpp"

#include <sys/syscall.h>

#include "broker/netlink/receipts.hpp"
#include "broker/netlink/receive.hpp"
#include "broker/netlink/send.hpp"
#include "broker/netlink/window.hpp"

namespace xb::broker {
namespace {

Receipts& receipts() {
  static auto* instance = new Receipts;
  return *instance;
}

Result<Reply> receive(Call& call) { return receive_in_window(call, receipts()); }

// All are repeatable, because most only pass through, and few callers retry a send after EINTR. An
// attach that runs twice finds its program in place, and succeeds or fails as its flags say.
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
    {SYS_recvfrom, "recvfrom", receive, true},
    {SYS_recvmsg, "recvmsg", receive, true},
    {SYS_recvmmsg, "recvmmsg", receive, true},
    {SYS_read, "read", receive, true},
    {SYS_readv, "readv", receive, true},
    {SYS_preadv2, "preadv2", receive, true},
};

}  // namespace

Result<> start_netlink(Broker& broker) { return receipts().open(*broker.vault); }

std::span<const Syscall> netlink_syscalls() { return kNetlinkSyscalls; }

}  // namespace xb::broker
