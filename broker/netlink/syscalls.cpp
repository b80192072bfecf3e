#include "broker/netlink/syscalls.hpp"

#include <sys/syscall.h>

#include "broker/netlink/receipts.hpp"
#include "broker/netlink/receive.hpp"
#include "broker/netlink/send.hpp"
#include "broker/netlink/window.hpp"

namespace xb::broker {
namespace {

struct AllReceipts {
  Receipts sent;
  Receipts received;
};

AllReceipts& receipts() {
  static auto* instance = new AllReceipts;
  return *instance;
}

Result<Reply> send(Call& call) { return send_in_window(call, receipts().sent); }
Result<Reply> receive(Call& call) { return receive_in_window(call, receipts().received); }

// All are repeatable: most only pass through, and the others go on from their receipts.
constexpr Syscall kNetlinkSyscalls[] = {
    {SYS_socket, "socket", create_route_socket, true},
    {SYS_dup, "dup", duplicate_in_window, true},
    {SYS_fcntl, "fcntl", duplicate_in_window, true},
    {SYS_dup2, "dup2", note_escape_from_window, true},
    {SYS_dup3, "dup3", note_escape_from_window, true},
    {SYS_sendto, "sendto", send, true},
    {SYS_sendmsg, "sendmsg", send, true},
    {SYS_sendmmsg, "sendmmsg", send, true},
    {SYS_write, "write", send, true},
    {SYS_writev, "writev", send, true},
    {SYS_pwritev2, "pwritev2", send, true},
    {SYS_recvfrom, "recvfrom", receive, true},
    {SYS_recvmsg, "recvmsg", receive, true},
    {SYS_recvmmsg, "recvmmsg", receive, true},
    {SYS_read, "read", receive, true},
    {SYS_readv, "readv", receive, true},
    {SYS_preadv2, "preadv2", receive, true},
};

}  // namespace

Result<> start_netlink(Broker& broker) {
  TRY(receipts().sent.open(*broker.vault, "netlink/sent"));
  return receipts().received.open(*broker.vault, "netlink/received");
}

std::span<const Syscall> netlink_syscalls() { return kNetlinkSyscalls; }

}  // namespace xb::broker
