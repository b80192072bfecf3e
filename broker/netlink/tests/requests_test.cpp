#include "broker/netlink/requests.hpp"

#include <linux/rtnetlink.h>

#include "base/versions/catch.hpp"

namespace xb::broker {
namespace {

NetlinkMessage view_of(const NetlinkRequest& request) {
  return split_messages(request.bytes()).at(0);
}

NetlinkRequest detach_request(int index) {
  NetlinkRequest request(RTM_NEWLINK, 0, ifinfomsg{.ifi_index = index});
  const size_t xdp = request.begin_nest(IFLA_XDP);
  request.put_value<i32>(IFLA_XDP_FD, -1);
  request.end_nest(xdp);
  return request;
}

}  // namespace

TEST_CASE("a name that only picks the interface is no change of its own") {
  NetlinkRequest by_name = detach_request(0);
  by_name.put(IFLA_IFNAME, "v0");
  REQUIRE(is_xdp_request(view_of(by_name)));
  CHECK_FALSE(without_xdp(view_of(by_name), 3).value());

  NetlinkRequest renaming = detach_request(3);
  renaming.put(IFLA_IFNAME, "v9");
  const auto rest = without_xdp(view_of(renaming), 3).value();
  REQUIRE(rest);
  CHECK(view_of(*rest).attributes<ifinfomsg>().string(IFLA_IFNAME) == "v9");
  CHECK_FALSE(is_xdp_request(view_of(*rest)));
}

TEST_CASE("we never send an attribute that names an fd, a process or a namespace") {
  const u16 type =
      GENERATE(IFLA_NET_NS_FD, IFLA_NET_NS_PID, IFLA_TARGET_NETNSID, IFLA_LINK_NETNSID);
  NetlinkRequest together = detach_request(3);
  together.put_value<u32>(type, 1);
  CHECK(without_xdp(view_of(together), 3).error().code == EOPNOTSUPP);

  NetlinkRequest beside(RTM_SETLINK, 0, ifinfomsg{.ifi_index = 3});
  beside.put_value<u32>(type, 1);
  CHECK(vet_for_forwarding(view_of(beside)).error().code == EOPNOTSUPP);
}

TEST_CASE("a forwarded message gets no capability but the one that it needs") {
  const auto needs = [](u16 type) { return vet_for_forwarding(view_of({type, 0, rtmsg{}})); };
  CHECK(needs(NLMSG_NOOP).value() == Needs::nothing);
  CHECK(needs(RTM_GETROUTE).value() == Needs::nothing);
  CHECK(needs(RTM_NEWADDR).value() == Needs::net_admin);
  CHECK_FALSE(needs(RTM_GETNSID));
  CHECK_FALSE(needs(RTM_NEWTFILTER));

  NetlinkRequest abroad(RTM_GETLINK, 0, ifinfomsg{});
  abroad.put_value<i32>(IFLA_TARGET_NETNSID, 0);
  CHECK_FALSE(vet_for_forwarding(view_of(abroad)));

  NetlinkRequest encapsulating(RTM_NEWROUTE, 0, rtmsg{});
  encapsulating.put_value<u32>(RTA_ENCAP, 0);
  CHECK_FALSE(vet_for_forwarding(view_of(encapsulating)));
}

}  // namespace xb::broker
