#pragma once

#include <arpa/inet.h>
#include <libmnl/libmnl.h>
#include <linux/rtnetlink.h>
#include <sys/socket.h>

#include <stdexcept>

#include "compat-tests/support/outcome.hpp"

namespace bench {

// Adds routes many at a time, which `ip -batch` does not.
class RouteWriter {
 public:
  void add(xb::u32 prefix, xb::u8 length, xb::u32 gateway) {
    nlmsghdr* message = mnl_nlmsg_put_header(&buffer_[used_]);
    message->nlmsg_type = RTM_NEWROUTE;
    message->nlmsg_flags = NLM_F_REQUEST | NLM_F_CREATE | NLM_F_EXCL;
    *static_cast<rtmsg*>(mnl_nlmsg_put_extra_header(message, sizeof(rtmsg))) = {
        .rtm_family = AF_INET,
        .rtm_dst_len = length,
        .rtm_table = RT_TABLE_MAIN,
        .rtm_protocol = RTPROT_STATIC,
        .rtm_type = RTN_UNICAST};
    mnl_attr_put_u32(message, RTA_DST, htonl(prefix));
    mnl_attr_put_u32(message, RTA_GATEWAY, htonl(gateway));
    used_ += message->nlmsg_len;
    if (used_ + message->nlmsg_len > buffer_.size()) flush();
  }

  void flush() {
    compat::must(compat::outcome_of(::send(socket_, buffer_.data(), used_, 0)), "adding routes");
    used_ = 0;
    // The kernel has dealt with them by now, and answers only those that failed.
    if (::recv(socket_, buffer_.data(), buffer_.size(), MSG_DONTWAIT) > 0) {
      throw std::runtime_error("the kernel refused a route");
    }
  }

 private:
  compat::Handle socket_{::socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_ROUTE)};
  xb::Bytes buffer_ = xb::Bytes(1 << 16);
  size_t used_ = 0;
};

}  // namespace bench
