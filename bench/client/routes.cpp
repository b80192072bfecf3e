#include <fmt/core.h>
#include <libmnl/libmnl.h>
#include <linux/rtnetlink.h>
#include <sys/socket.h>

#include <stdexcept>
#include <unordered_set>

#include "bench/client/workloads.hpp"
#include "compat-tests/support/network.hpp"

namespace bench {
namespace {

constexpr u32 kGateways = 16;
constexpr u32 kFirstGateway = 0x0a00000a;
// Roughly the Internet's mixture.
constexpr u8 kPrefixLengths[] = {24, 24, 24, 24, 24, 24, 24, 24, 24, 24, 23, 23, 22, 22, 21, 20};

// Adds routes many at a time, which `ip -batch` does not.
class RouteWriter {
 public:
  void add(u32 prefix, u8 length, u32 gateway) {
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
    must(outcome_of(::send(socket_, buffer_.data(), used_, 0)), "adding routes");
    used_ = 0;
    // The kernel has dealt with them by now, and answers only those that failed.
    if (::recv(socket_, buffer_.data(), buffer_.size(), MSG_DONTWAIT) > 0) {
      throw std::runtime_error("the kernel refused a route");
    }
  }

 private:
  Handle socket_{::socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_ROUTE)};
  Bytes buffer_ = Bytes(1 << 16);
  size_t used_ = 0;
};

void add_routes() {
  RouteWriter writer;
  std::unordered_set<u64> added;
  for (u32 flow = 0; added.size() < kRoutes; ++flow) {
    u8 length = kPrefixLengths[flow % std::size(kPrefixLengths)];
    u32 prefix = DESTINATION_OF_FLOW(flow) & ~u32{0} << (32 - length);
    if (added.insert(u64{prefix} << 8 | length).second) {
      writer.add(prefix, length, kFirstGateway + flow % 251 % kGateways);
    }
  }
  writer.flush();
}

}  // namespace

void build_routing_table(Side& side) {
  static VethPair veth;
  veth.host.run("echo 1 > /proc/sys/net/ipv4/ip_forward");
  for (u32 gateway = kFirstGateway; gateway < kFirstGateway + kGateways; ++gateway) {
    veth.host.run(fmt::format("ip neighbour add 10.0.0.{0} lladdr 02:00:00:00:01:{0:02x} dev v0",
                              gateway & 0xff));
  }
  add_routes();
  side.fill("router_ports", bytes_of(veth.ifindex()), bytes_of(veth.ifindex()));
}

}  // namespace bench
