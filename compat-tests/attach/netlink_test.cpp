// Attaching, replacing, detaching and querying by IFLA_XDP.
#include <linux/capability.h>

#include "compat-tests/attach/fixture.hpp"

namespace compat {

TEST_CASE_METHOD(Attaching, "a program reads back in the mode that was asked for") {
  CHECK(xdp_of(v0) == XdpReport{});
  for (const u32 flags : {0U, XDP_FLAGS_DRV_MODE, XDP_FLAGS_SKB_MODE}) {
    const auto report = flags == XDP_FLAGS_SKB_MODE ? XdpReport::generic : XdpReport::native;
    REQUIRE_THAT(set_xdp(v0, first, flags), Succeeds());
    CHECK(xdp_of(v0) == report(first));
    REQUIRE_THAT(set_xdp(v0, second, flags), Succeeds());
    CHECK(xdp_of(v0) == report(second));
    REQUIRE_THAT(set_xdp(v0, -1, flags), Succeeds());
    CHECK(xdp_of(v0) == XdpReport{});
  }
  CHECK_THAT(set_xdp(v0, -1), Succeeds());
}

TEST_CASE_METHOD(Attaching, "an interface without native XDP takes generic mode only") {
  check_refusal(set_xdp(kLoopback, first, XDP_FLAGS_DRV_MODE), EOPNOTSUPP,
                "Underlying driver does not support XDP in native mode");
  REQUIRE_THAT(set_xdp(kLoopback, first), Succeeds());
  CHECK(xdp_of(kLoopback) == XdpReport::generic(first));
  CHECK_THAT(set_xdp(kLoopback, -1), Succeeds());
  CHECK(xdp_of(kLoopback) == XdpReport{});
}

TEST_CASE_METHOD(Attaching, "flags guard a replacement") {
  const std::string unexpected = "Active program does not match expected";
  check_refusal(set_xdp(v0, first, XDP_FLAGS_REPLACE, second.fd()), EEXIST, unexpected);
  REQUIRE_THAT(set_xdp(v0, first, XDP_FLAGS_REPLACE, -1), Succeeds());
  check_refusal(set_xdp(v0, second, XDP_FLAGS_UPDATE_IF_NOEXIST), EBUSY,
                "XDP program already attached");
  check_refusal(set_xdp(v0, second, XDP_FLAGS_REPLACE, -1), EEXIST, unexpected);
  check_refusal(set_xdp(v0, -1, XDP_FLAGS_REPLACE, second.fd()), EEXIST, unexpected);
  check_refusal(set_xdp(v0, second, XDP_FLAGS_SKB_MODE), EEXIST,
                "Native and generic XDP can't be active at the same time");
  CHECK_THAT(set_xdp(v0, -1, XDP_FLAGS_SKB_MODE), Succeeds());
  CHECK(xdp_of(v0) == XdpReport::native(first));

  CHECK_THAT(set_xdp(v0, second, XDP_FLAGS_REPLACE, first.fd()), Succeeds());
  CHECK_THAT(set_xdp(v0, -1, XDP_FLAGS_REPLACE, second.fd()), Succeeds());
  CHECK(xdp_of(v0) == XdpReport{});
}

TEST_CASE_METHOD(Attaching, "only an XDP program for a device attaches") {
  const Handle map = create_array();
  const Handle filter = load_program(returning(0), {.type = BPF_PROG_TYPE_SOCKET_FILTER});
  CHECK_THAT(set_xdp(v0, 900), FailsWith(EBADF));
  CHECK_THAT(set_xdp(v0, first, XDP_FLAGS_REPLACE, 900), FailsWith(EBADF));
  CHECK_THAT(set_xdp(v0, veth.peer.fd()), FailsWith(EINVAL));
  CHECK_THAT(set_xdp(v0, map), FailsWith(EINVAL));
  CHECK_THAT(set_xdp(v0, filter), FailsWith(EINVAL));
  CHECK_THAT(set_xdp(v0, first, XDP_FLAGS_HW_MODE), FailsWith(EINVAL));
  check_refusal(set_xdp(v0, load_program(returning(0), {.expected_attach_type = BPF_XDP_DEVMAP})),
                EINVAL, "BPF_XDP_DEVMAP programs can not be attached to a device");
  check_refusal(set_xdp(v0, load_program(returning(0), {.expected_attach_type = BPF_XDP_CPUMAP})),
                EINVAL, "BPF_XDP_CPUMAP programs can not be attached to a device");
  CHECK(xdp_of(v0) == XdpReport{});
}

TEST_CASE_METHOD(Attaching, "malformed requests change nothing") {
  const RouteSocket socket;
  const auto with_members = [&](const std::vector<std::pair<u16, i32>>& members) {
    return socket.request(LinkRequest(RTM_SETLINK, v0).xdp(members));
  };
  CHECK_THAT(set_xdp(v0, first, 1U << 20), FailsWith(EINVAL));
  CHECK_THAT(set_xdp(v0, first, XDP_FLAGS_SKB_MODE | XDP_FLAGS_DRV_MODE), FailsWith(EINVAL));
  CHECK_THAT(set_xdp(v0, first, XDP_FLAGS_REPLACE), FailsWith(EINVAL));
  CHECK_THAT(with_members({{IFLA_XDP_FD, first}, {IFLA_XDP_PROG_ID, 1}}), FailsWith(EINVAL));
  CHECK_THAT(with_members({{IFLA_XDP_FD, first}, {IFLA_XDP_ATTACHED, 1}}), FailsWith(EINVAL));
  CHECK_THAT(with_members({{IFLA_XDP_FLAGS, 0}}), Succeeds());
  CHECK_THAT(with_members({}), Succeeds());
  CHECK_THAT(socket.request(LinkRequest(RTM_SETLINK, v0).with(IFLA_XDP, from_hex("0500 0100 03"))),
             FailsWith(ERANGE));
  CHECK(xdp_of(v0) == XdpReport{});
}

TEST_CASE_METHOD(Attaching, "a request picks its interface by index, name or group") {
  const RouteSocket socket;
  const auto attach = [&](LinkRequest request, int program) {
    return socket.request(request.xdp({{IFLA_XDP_FD, program}}));
  };
  CHECK_THAT(attach({RTM_SETLINK, 0}, first), FailsWith(EINVAL));
  CHECK_THAT(attach({RTM_NEWLINK, 0}, first), FailsWith(ENODEV));
  CHECK_THAT(attach({RTM_SETLINK, 9999}, first), FailsWith(ENODEV));
  CHECK_THAT(attach(LinkRequest(RTM_SETLINK, 0).named("absent"), first), FailsWith(ENODEV));
  CHECK_THAT(attach({RTM_NEWLINK, v0, NLM_F_EXCL}, first), FailsWith(EEXIST));
  CHECK_THAT(attach({RTM_NEWLINK, v0, NLM_F_REPLACE}, first), FailsWith(EOPNOTSUPP));

  CHECK_THAT(attach(LinkRequest(RTM_NEWLINK, 0).named("v0"), first), Succeeds());
  CHECK(xdp_of(v0) == XdpReport::native(first));
  shell("ip link set v0 group 7");
  CHECK_THAT(attach(LinkRequest(RTM_NEWLINK, 0).with(IFLA_GROUP, 7), second), Succeeds());
  CHECK(xdp_of(v0) == XdpReport::native(second));
  CHECK(xdp_of(kLoopback) == XdpReport{});
}

TEST_CASE_METHOD(Attaching, "a request's other changes come first") {
  const RouteSocket socket;
  shell("ip link set v0 down");
  CHECK_THAT(socket.request(xdp_request(v0, first).with(IFLA_MTU, 5)), FailsWith(EINVAL));
  CHECK(xdp_of(v0) == XdpReport{});
  CHECK_THAT(socket.request(xdp_request(v0, 900).with(IFLA_MTU, 1300)), FailsWith(EBADF));
  CHECK_THAT(shell("ip link show v0"), Catch::Matchers::ContainsSubstring("mtu 1300"));
  CHECK_THAT(socket.request(xdp_request(v0, first).named("renamed").up()), Succeeds());
  CHECK_THAT(shell("ip link show renamed"), Catch::Matchers::ContainsSubstring(",UP"));
  CHECK(xdp_of(v0) == XdpReport::native(first));
}

TEST_CASE_METHOD(Attaching, "the messages of a datagram take effect in order") {
  const RouteSocket socket;
  Bytes datagram;
  for (const LinkRequest& request : {
           LinkRequest(RTM_GETLINK, v0, 0),
           xdp_request(v0, first).numbered(2),
           LinkRequest(RTM_SETLINK, v0).with(IFLA_MTU, 1400).numbered(3),
           xdp_request(v0, second, XDP_FLAGS_UPDATE_IF_NOEXIST).numbered(4),
           LinkRequest(RTM_GETLINK, v0, 0),
       }) {
    const Bytes message = request.bytes();
    datagram.insert(datagram.end(), message.begin(), message.end());
  }
  socket.send(datagram);
  CHECK_NOTHROW(XdpReport::in(socket.receive()));
  CHECK_THAT(outcome_of_ack(socket.receive()), Succeeds());
  CHECK_THAT(outcome_of_ack(socket.receive()), Succeeds());
  CHECK_THAT(outcome_of_ack(socket.receive()), FailsWith(EBUSY));
  CHECK(XdpReport::in(socket.receive()) == XdpReport::native(first));
  CHECK_FALSE(socket.is_readable());
  CHECK_THAT(shell("ip link show v0"), Catch::Matchers::ContainsSubstring("mtu 1400"));
}

TEST_CASE_METHOD(Attaching, "an ACK is the kernel's to the byte") {
  Transcript transcript;
  REQUIRE_THAT(set_xdp(kLoopback, first), Succeeds());
  const int option = GENERATE(NETLINK_EXT_ACK, NETLINK_CAP_ACK);
  for (const int value : {0, 1}) {
    const RouteSocket socket;
    socket.enable(option, value);
    const sockaddr_nl port = {.nl_family = AF_NETLINK, .nl_pid = 77};
    REQUIRE(::bind(socket.fd(), reinterpret_cast<const sockaddr*>(&port), sizeof(port)) == 0);
    socket.send(xdp_request(kLoopback, -1, XDP_FLAGS_REPLACE, -1).numbered(5).bytes());
    transcript.observe("refusal", socket.receive());
    socket.send(xdp_request(kLoopback, first).numbered(6).bytes());
    transcript.observe("success", socket.receive());
    socket.send(LinkRequest(RTM_SETLINK, kLoopback, 0).xdp({{IFLA_XDP_FD, first}}).bytes());
    CHECK_FALSE(socket.is_readable());
  }
}

TEST_CASE_METHOD(Attaching, "attaching takes CAP_NET_ADMIN, and querying nothing") {
  with_capabilities({CAP_NET_ADMIN}, [&] { CHECK_THAT(set_xdp(v0, first), Succeeds()); });
  const XdpReport attached = XdpReport::native(first);
  with_capabilities({CAP_BPF, CAP_SYS_ADMIN}, [&] {
    CHECK_THAT(set_xdp(v0, second), FailsWith(EPERM));
    CHECK_THAT(set_xdp(v0, -1), FailsWith(EPERM));
  });
  with_capabilities({}, [&] {
    const RouteSocket socket;
    Bytes datagram = LinkRequest(RTM_SETLINK, v0).with(IFLA_MTU, 1400).bytes();
    const Bytes detach = xdp_request(v0, -1).bytes();
    datagram.insert(datagram.end(), detach.begin(), detach.end());
    socket.send(datagram);
    CHECK_THAT(outcome_of_ack(socket.receive()), FailsWith(EPERM));
    CHECK_THAT(outcome_of_ack(socket.receive()), FailsWith(EPERM));
    CHECK(xdp_of(v0) == attached);
  });
}

TEST_CASE_METHOD(Attaching, "a socket is no more privileged than its opener") {
  std::optional<RouteSocket> socket;
  with_capabilities({}, [&] { socket.emplace(); });
  CHECK_THAT(socket->request(LinkRequest(RTM_SETLINK, v0).with(IFLA_MTU, 1400)), FailsWith(EPERM));
}

TEST_CASE_METHOD(Attaching, "an index belongs to the namespace of the socket") {
  const RouteSocket at_host;
  {
    const NetworkNamespace::Visit visit(veth.peer);
    REQUIRE_THAT(at_host.request(xdp_request(kLoopback, first)), Succeeds());
    CHECK(xdp_of(kLoopback) == XdpReport{});
    REQUIRE_THAT(set_xdp(kLoopback, second), Succeeds());
  }
  CHECK(xdp_of(kLoopback) == XdpReport::generic(first));

  // Showing v0 has given the peer's namespace the first netnsid.
  xdp_of(v0);
  at_host.send(LinkRequest(RTM_GETLINK, kLoopback, 0).with(IFLA_TARGET_NETNSID, 0).bytes());
  CHECK(XdpReport::in(at_host.receive()) == XdpReport::generic(second));
}

TEST_CASE("a jumbo veth takes only a program with frags in native mode") {
  const VethPair veth({.mtu = 9000});
  const Handle plain = load_program(returning(XDP_PASS));
  check_refusal(set_xdp(veth.ifindex(), plain), ERANGE, "veth: Peer MTU is too large to set XDP");
  if (!carries_jumbo_frames()) {
    check_refusal(set_xdp(veth.ifindex(), plain, XDP_FLAGS_SKB_MODE), EOPNOTSUPP,
                  "xdp-broker needs Linux 6.6 for an MTU above 3818; lower the MTU");
    return;
  }
  CHECK_THAT(
      set_xdp(veth.ifindex(), load_program(returning(XDP_PASS), {.flags = BPF_F_XDP_HAS_FRAGS})),
      Succeeds());
  CHECK_THAT(set_xdp(veth.ifindex(), plain), FailsWith(ERANGE));
  CHECK_THAT(set_xdp(veth.ifindex(), -1), Succeeds());
  CHECK_THAT(set_xdp(veth.ifindex(), plain, XDP_FLAGS_SKB_MODE), Succeeds());
}

TEST_CASE_METHOD(Attaching, "an attachment holds its program until the interface goes") {
  const u32 id = id_of(first);
  REQUIRE_THAT(set_xdp(v0, first), Succeeds());
  first.close();
  CHECK_THAT(open_by_id(BPF_PROG_GET_FD_BY_ID, id), Succeeds());
  shell("ip link delete v0");
  CHECK(wait_until([&] { return open_by_id(BPF_PROG_GET_FD_BY_ID, id).error == ENOENT; }));
}

TEST_CASE("an attachment ends with its namespace") {
  u32 id = 0;
  {
    const Attaching there;
    id = id_of(there.first);
    REQUIRE_THAT(set_xdp(there.v0, there.first), Succeeds());
  }
  CHECK(wait_until([&] { return open_by_id(BPF_PROG_GET_FD_BY_ID, id).error == ENOENT; }));
}

TEST_CASE_METHOD(Attaching, "a program follows its interface to another namespace") {
  REQUIRE_THAT(set_xdp(v0, first), Succeeds());
  const NetworkNamespace elsewhere;
  shell("ip link set v0 netns " + elsewhere.path());
  const NetworkNamespace::Visit visit(elsewhere);
  CHECK(xdp_of(ifindex_of("v0")) == XdpReport::native(first));
  CHECK_THAT(set_xdp(ifindex_of("v0"), -1), Succeeds());
  CHECK(xdp_of(ifindex_of("v0")) == XdpReport{});
}

TEST_CASE_METHOD(Attaching, "listeners hear of an attach and of a detach") {
  RouteSocket listener;
  const sockaddr_nl links = {.nl_family = AF_NETLINK, .nl_groups = RTMGRP_LINK};
  REQUIRE(::bind(listener.fd(), reinterpret_cast<const sockaddr*>(&links), sizeof(links)) == 0);
  const auto last_report = [&] {
    XdpReport report = XdpReport::in(listener.receive());
    while (listener.is_readable()) report = XdpReport::in(listener.receive());
    return report;
  };
  REQUIRE_THAT(set_xdp(v0, first), Succeeds());
  CHECK(last_report() == XdpReport::native(first));
  REQUIRE_THAT(set_xdp(v0, -1), Succeeds());
  CHECK(last_report() == XdpReport{});
}

}  // namespace compat
