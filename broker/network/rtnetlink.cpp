#include "broker/network/rtnetlink.hpp"

#include <sys/socket.h>

namespace xb::broker {
namespace {

// The kernel fills no datagram of a dump beyond this, unless one message needs more.
constexpr size_t kDumpDatagramSize = 32 * 1024;

// Of an NLMSG_ERROR or NLMSG_DONE. Our sockets ask for ACKs without a copy of the request.
Result<> outcome_of(const NetlinkMessage& last) {
  const int error = last.fixed<int>().value_or(0);
  if (error >= 0) return {};
  const Attributes details =
      last.type() == NLMSG_ERROR ? last.attributes<nlmsgerr>() : last.attributes<int>();
  return fail(Error{-error, details.string(NLMSGERR_ATTR_MSG)});
}

}  // namespace

Result<RouteSocket> RouteSocket::open(int protocol) {
  Fd socket =
      TRY(owned(::socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, protocol), "open a netlink socket"));
  TRY(set_option(socket.get(), SOL_NETLINK, NETLINK_EXT_ACK, 1));
  TRY(set_option(socket.get(), SOL_NETLINK, NETLINK_CAP_ACK, 1));
  const sockaddr_nl any_port{.nl_family = AF_NETLINK};
  TRY(checked(::bind(socket.get(), reinterpret_cast<const sockaddr*>(&any_port), sizeof(any_port)),
              "bind a netlink socket"));
  return RouteSocket(std::move(socket));
}

Result<> RouteSocket::request(const NetlinkRequest& request, const OnNetlinkMessage& on_reply) {
  Bytes bytes = request.bytes();
  reinterpret_cast<nlmsghdr*>(bytes.data())->nlmsg_flags |= NLM_F_ACK;
  TRY(checked(::send(fd(), bytes.data(), bytes.size(), 0), "send a netlink request"));
  while (true) {
    for (const NetlinkMessage& message : TRY(receive(0))) {
      if (message.type() == NLMSG_ERROR || message.type() == NLMSG_DONE) return outcome_of(message);
      if (on_reply) on_reply(message);
    }
  }
}

Result<> RouteSocket::subscribe(std::span<const u32> groups, int buffer_size) const {
  if (!set_option(fd(), SOL_SOCKET, SO_RCVBUFFORCE, buffer_size)) {
    TRY(set_option(fd(), SOL_SOCKET, SO_RCVBUF, buffer_size));
  }
  for (const u32 group : groups) {
    TRY(set_option(fd(), SOL_NETLINK, NETLINK_ADD_MEMBERSHIP, static_cast<int>(group)));
  }
  return {};
}

Result<> RouteSocket::read_events(const OnNetlinkMessage& on_event) {
  bool lost_some = false;
  while (true) {
    const auto events = receive(MSG_DONTWAIT);
    if (events) {
      if (lost_some) continue;
      for (const NetlinkMessage& event : *events) on_event(event);
    } else if (events.error().code == ENOBUFS) {
      lost_some = true;
    } else if (events.error().code == EAGAIN) {
      return lost_some ? fail(ENOBUFS) : Result<>{};
    } else {
      return fail(events.error());
    }
  }
}

Result<std::vector<NetlinkMessage>> RouteSocket::receive(int flags) {
  const auto size = TEMP_FAILURE_RETRY(::recv(fd(), nullptr, 0, flags | MSG_PEEK | MSG_TRUNC));
  if (size < 0) return fail(errno);
  buffer_.resize(std::max({buffer_.size(), kDumpDatagramSize, static_cast<size_t>(size)}));

  sockaddr_nl sender{};
  socklen_t sender_size = sizeof(sender);
  const auto received = ::recvfrom(fd(), buffer_.data(), buffer_.size(), MSG_DONTWAIT,
                                   reinterpret_cast<sockaddr*>(&sender), &sender_size);
  if (received < 0) return fail(errno);
  // A namespace's administrator can send to our socket too.
  if (sender.nl_pid != 0) return std::vector<NetlinkMessage>{};
  return split_messages(ByteView(buffer_).first(received));
}

}  // namespace xb::broker
