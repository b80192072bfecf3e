#include "broker/netlink/receive.hpp"

#include <poll.h>
#include <sys/syscall.h>

#include <algorithm>

#include "broker/netlink/transfer.hpp"

namespace xb::broker {
namespace {

using ReceiveClock = std::chrono::steady_clock;

// Nothing wakes us when a waiting client gets a signal, so we look.
constexpr std::chrono::milliseconds kSignalCheckInterval{25};
// The kernel sizes a dump's datagrams by the largest buffer that the socket has seen, up to this.
constexpr u64 kLargestDumpDatagram = 32 * 1024;
constexpr u64 kMaxControlSize = 1024;

// A copy of the datagram at the head of a socket's queue.
struct Incoming {
  Bytes bytes;
  sockaddr_nl sender{};
  Bytes control;
  int flags = 0;

  [[nodiscard]] u64 digest() const {
    return std::hash<std::string_view>()(
        {reinterpret_cast<const char*>(bytes.data()), bytes.size()});
  }
};

Result<Incoming> peek_datagram(const ClientSocket& socket, u64 control_size) {
  const auto size = ::recv(socket.fd(), nullptr, 0, MSG_PEEK | MSG_TRUNC | MSG_DONTWAIT);
  if (size < 0) return fail(errno);
  Incoming incoming = {.bytes = Bytes(size), .control = Bytes(control_size)};
  iovec data = {incoming.bytes.data(), incoming.bytes.size()};
  msghdr header = {.msg_name = &incoming.sender,
                   .msg_namelen = sizeof(incoming.sender),
                   .msg_iov = &data,
                   .msg_iovlen = 1,
                   .msg_control = incoming.control.data(),
                   .msg_controllen = control_size};
  if (::recvmsg(socket.fd(), &header, MSG_PEEK | MSG_DONTWAIT) < 0) return fail(errno);
  incoming.control.resize(header.msg_controllen);
  incoming.flags = header.msg_flags;
  return incoming;
}

// Fails if the kernel has reported an overrun instead, and then the datagram is still there.
Result<> discard_datagram(const ClientSocket& socket, u64 client_room) {
  Bytes room(std::min(client_room, kLargestDumpDatagram));
  if (::recv(socket.fd(), room.data(), room.size(), MSG_DONTWAIT) < 0) return fail(errno);
  return {};
}

// With NETLINK_LISTEN_ALL_NSID, a notification from another namespace says so.
std::optional<i32> netnsid_in(Bytes& control) {
  msghdr header = {.msg_control = control.data(), .msg_controllen = control.size()};
  for (cmsghdr* item = CMSG_FIRSTHDR(&header); item != nullptr; item = CMSG_NXTHDR(&header, item)) {
    if (item->cmsg_level == SOL_NETLINK && item->cmsg_type == NETLINK_LISTEN_ALL_NSID) {
      return leading_value<i32>({CMSG_DATA(item), item->cmsg_len - CMSG_LEN(0)});
    }
  }
  return std::nullopt;
}

// One receive call on a route netlink socket.
class Reception {
 public:
  Reception(Call& call, const ClientSocket& socket, const AttachmentLookup& lookup,
            Receipts& receipts, Turns<>& turns)
      : call_(call),
        arguments_(call),
        socket_(socket),
        lookup_(lookup),
        receipts_(receipts),
        turns_(turns) {}

  // The call's return value, if our predecessor had all but answered it.
  std::optional<i64> finish_interrupted() {
    const auto turn = turns_.take(cookie_, call_.let_others_run);
    const auto receipt = receipts_.of_socket(cookie_);
    if (!receipt || receipt->notification_id != call_.client.notification_id()) return std::nullopt;
    const auto head = peek_datagram(socket_, 0);
    if (receipt->next_message == 0 && head && head->digest() == receipt->datagram_digest) {
      std::ignore = discard_datagram(socket_, 0);
    }
    return receipt->returned;
  }

  // The datagram's length as the kernel would return it.
  Result<i64> receive(u32 index, int flags) {
    const Transfer transfer = TRY(arguments_.transfer(index));
    if (arguments_.is_file_call() && transfer.size() == 0) return 0;
    std::optional<ReceiveClock::time_point> deadline;
    if (const auto timeout = socket_.receive_timeout()) deadline = ReceiveClock::now() + *timeout;
    while (true) {
      auto length = receive_now(transfer, index, flags);
      if (!length && length.error().code == ENOMSG) continue;
      if (length || length.error().code != EAGAIN) return length;
      if ((flags & MSG_DONTWAIT) != 0 || socket_.is_nonblocking()) return fail(EAGAIN);
      TRY(wait_for_datagram(deadline));
    }
  }

 private:
  // ENOMSG if the datagram has nothing for the client to see.
  Result<i64> receive_now(const Transfer& transfer, u32 index, int flags) {
    const auto turn = turns_.take(cookie_, call_.let_others_run);
    Incoming incoming =
        TRY(peek_datagram(socket_, std::min(transfer.control.size, kMaxControlSize)));
    const u64 digest = incoming.digest();
    const auto last = receipts_.of_socket(cookie_);
    const u32 first_message = last && last->datagram_digest == digest ? last->next_message : 0;

    AttachmentView view(lookup_, call_, socket_, netnsid_in(incoming.control));
    const Portion portion =
        incoming.sender.nl_pid == 0
            ? rewrite_datagram(incoming.bytes, first_message, transfer.size(), std::ref(view))
            : Portion{incoming.bytes};
    if (portion.bytes.empty() && !incoming.bytes.empty()) {
      TRY(discard_datagram(socket_, transfer.size()));
      return fail(ENOMSG);
    }
    const i64 length = (flags & MSG_TRUNC) != 0 ? portion.bytes.size()
                                                : std::min(portion.bytes.size(), transfer.size());
    const auto delivered = deliver(transfer, incoming, portion.bytes, length);

    // As in the kernel, a bad buffer loses the datagram. A client that has been killed does not.
    if ((flags & MSG_PEEK) == 0 && (delivered || call_.client.is_waiting())) {
      receipts_.keep({.socket_cookie = cookie_,
                      .notification_id = delivered ? call_.client.notification_id() : 0,
                      .next_message = portion.next_message,
                      .datagram_digest = digest,
                      .returned = arguments_.is_batch() ? index + 1 : length});
      if (portion.next_message == 0) TRY(discard_datagram(socket_, transfer.size()));
    }
    if (!delivered) return fail(delivered.error());
    return length;
  }

  Result<> deliver(const Transfer& transfer, const Incoming& incoming, ByteView bytes,
                   i64 length) const {
    const Client& client = call_.client;
    TRY(transfer.scatter(client, bytes));
    if (transfer.peer_size_at != 0) {
      TRY(Transfer{{transfer.peer}}.scatter(client, bytes_of(incoming.sender)));
      TRY(client.write_value<socklen_t>(transfer.peer_size_at, sizeof(incoming.sender)));
    }
    if (transfer.flags_at != 0) {
      const int truncated = bytes.size() > transfer.size() ? MSG_TRUNC : 0;
      TRY(Transfer{{transfer.control}}.scatter(client, incoming.control));
      TRY(client.write_value<size_t>(transfer.control_size_at, incoming.control.size()));
      TRY(client.write_value<int>(transfer.flags_at, (incoming.flags & MSG_CTRUNC) | truncated));
    }
    if (transfer.length_at != 0) TRY(client.write_value<u32>(transfer.length_at, length));
    return {};
  }

  Result<> wait_for_datagram(std::optional<ReceiveClock::time_point> deadline) const {
    call_.let_others_run();
    while (call_.client.is_waiting()) {
      // The kernel never restarts a call that has a timeout.
      if (call_.client.has_pending_signal()) return fail(deadline ? EINTR : kERESTARTSYS);
      auto pause = kSignalCheckInterval;
      if (deadline) {
        const auto left = *deadline - ReceiveClock::now();
        if (left.count() <= 0) return fail(EAGAIN);
        pause = std::min(pause, std::chrono::ceil<std::chrono::milliseconds>(left));
      }
      pollfd readable = {.fd = socket_.fd(), .events = POLLIN};
      if (::poll(&readable, 1, static_cast<int>(pause.count())) > 0) return {};
    }
    return fail(EINTR);
  }

  Call& call_;
  TransferCall arguments_;
  const ClientSocket& socket_;
  const AttachmentLookup& lookup_;
  Receipts& receipts_;
  Turns<>& turns_;
  u64 cookie_ = socket_.cookie();
};

// Its timeout, as in the kernel, is looked at only after each datagram.
Result<Reply> receive_batch(Call& call, Reception& reception) {
  const TransferCall arguments(call);
  const u64 timeout_at = call.args[4];
  const timespec timeout =
      timeout_at != 0 ? TRY(call.client.read_value<timespec>(timeout_at)) : timespec{};
  if (timeout.tv_sec < 0 || timeout.tv_nsec < 0 || timeout.tv_nsec >= std::nano::den)
    return fail(EINVAL);
  const auto deadline = ReceiveClock::now() +
                        std::chrono::seconds(std::min<time_t>(timeout.tv_sec, INT32_MAX)) +
                        std::chrono::nanoseconds(timeout.tv_nsec);

  u32 received = 0;
  for (int flags = arguments.flags(); received < arguments.count();) {
    const auto length = reception.receive(received, flags);
    if (!length && received == 0) return fail(length.error());
    if (!length) break;
    ++received;
    if ((flags & MSG_WAITFORONE) != 0) flags |= MSG_DONTWAIT;
    if (timeout_at == 0) continue;
    const i64 left =
        std::max<i64>(0, std::chrono::nanoseconds(deadline - ReceiveClock::now()).count());
    TRY(call.client.write_value(timeout_at,
                                timespec{left / std::nano::den, left % std::nano::den}));
    if (left == 0) break;
  }
  return Reply::success(received);
}

}  // namespace

std::vector<Syscall> NetlinkReceiver::syscalls() {
  const auto handler = [this](Call& call) { return receive(call); };
  return {{SYS_recvfrom, "recvfrom", handler, true, true},
          {SYS_recvmsg, "recvmsg", handler, true, true},
          {SYS_recvmmsg, "recvmmsg", handler, true, true},
          {SYS_read, "read", handler, true, true},
          {SYS_readv, "readv", handler, true, true},
          {SYS_preadv2, "preadv2", handler, true, true}};
}

Result<Reply> NetlinkReceiver::receive(Call& call) {
  const TransferCall arguments(call);
  const auto socket = TRY(ClientSocket::of(call.client, static_cast<int>(call.args[0])));
  if (!socket || arguments.has_offset()) return Reply::leave_to_kernel();
  if ((arguments.flags() & MSG_OOB) != 0) return fail(EOPNOTSUPP);

  Reception reception(call, *socket, lookup_, receipts_, turns_);
  if (const auto returned = reception.finish_interrupted()) return Reply::success(*returned);
  if (arguments.is_batch()) return receive_batch(call, reception);
  return Reply::success(TRY(reception.receive(0, arguments.flags())));
}

}  // namespace xb::broker
