#pragma once

#include <linux/rtnetlink.h>
#include <sys/socket.h>

#include <functional>
#include <span>

#include "base/fd.hpp"
#include "broker/network/netlink_message.hpp"

namespace xb::broker {

template <typename T>
Result<> set_option(int socket, int level, int name, const T& value,
                    const char* what = "set up a socket") {
  TRY(checked(::setsockopt(socket, level, name, &value, sizeof(value)), what));
  return {};
}

using OnNetlinkMessage = std::function<void(const NetlinkMessage&)>;

// A route netlink socket of our own, for one thread at a time.
class RouteSocket {
 public:
  // In the calling thread's network namespace. Netfilter's protocol works alike.
  static Result<RouteSocket> open(int protocol = NETLINK_ROUTE);

  [[nodiscard]] int fd() const { return socket_.get(); }

  // Waits for the ACK or the end of the dump. A refusal's `why` is the kernel's extended ACK text.
  Result<> request(const NetlinkRequest& request, const OnNetlinkMessage& on_reply = {});

  // `groups` are RTNLGRP_* numbers.
  Result<> subscribe(std::span<const u32> groups, int buffer_size) const;
  // Reads the notifications that are waiting. Gives ENOBUFS if any were lost, and then discards
  // the rest, which a fresh dump would be newer than.
  Result<> read_events(const OnNetlinkMessage& on_event);

 private:
  explicit RouteSocket(Fd socket) : socket_(std::move(socket)) {}
  Result<std::vector<NetlinkMessage>> receive(int flags);

  Fd socket_;
  Bytes buffer_;
};

}  // namespace xb::broker
