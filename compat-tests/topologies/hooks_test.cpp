#include <arpa/inet.h>
#include <linux/if_link.h>
#include <netinet/udp.h>

#include "compat-tests/topologies/topology.hpp"

namespace compat {
namespace {

// The chain on the ingress counts large frames, and those on an egress drop test frames.
void add_chains() {
  shell(
      "nft -f - <<E\ntable netdev t {\n"
      "chain in { type filter hook ingress device v0 priority 0; meta length > 1000 counter; }\n"
      "chain back { type filter hook egress device v0 priority 0; ether type 0x88b5 drop; }\n"
      "chain on { type filter hook egress device out priority 0; ether type 0x88b5 drop; }\n"
      "}\nE");
}

}  // namespace

TEST_CASE_METHOD(Topology, "frames meet nftables' ingress chain once, and no egress chain") {
  const u32 mode = GENERATE(XDP_FLAGS_DRV_MODE, XDP_FLAGS_SKB_MODE);
  add_chains();
  const Handle link = attach("v0", mode);
  check_verdicts(veth.peer_socket(), veth.host_socket());
  CHECK_THAT(shell("nft list chain netdev t in"), Catch::Matchers::ContainsSubstring("packets 1 "));
}

TEST_CASE_METHOD(Topology, "frames meet tc's ingress once, and no egress") {
  const auto add_filter = [](const std::string& where, const std::string& action) {
    return shell("tc filter add dev " + where + " protocol 0x88b5 u32 match " + action + "; :");
  };
  shell("tc qdisc add dev v0 clsact; tc qdisc add dev out clsact; :");
  SKIP_UNLESS(add_filter("v0 ingress", "u8 0 0xff at 0 action pass").empty(),
              "this kernel has no u32 filters");
  REQUIRE(add_filter("v0 egress", "u8 0 0 action drop").empty());
  REQUIRE(add_filter("out egress", "u8 0 0 action drop").empty());
  const Handle link = attach("v0");
  check_verdicts(veth.peer_socket(), veth.host_socket());
  CHECK_THAT(shell("tc -s filter show dev v0 ingress"),
             Catch::Matchers::ContainsSubstring(" 1 pkt"));
}

TEST_CASE_METHOD(Topology, "redirected frames pass an egress chain that is added later") {
  const Handle link = attach("v0");
  const RawSocket wire = veth.peer_socket();
  wait_until_served(wire, veth.host_socket());
  set({.target = out});
  add_chains();
  CHECK(wait_until([&] {
    wire.send(test_frame(1514, ORDER_REDIRECT));
    return beyond.receive(20ms) == test_frame(1514, ORDER_REDIRECT);
  }));
}

TEST_CASE_METHOD(Topology, "a frame passes whatever the interface's MTU") {
  const Handle link = attach("v0");
  const RawSocket stack = veth.host_socket();
  wait_until_served(veth.peer_socket(), stack);
  const int growth = Cables::are_nics() ? 6 : 100;  // igb has less room.
  set({.verdict = XDP_PASS, .tail = growth});
  veth.peer_socket().send(test_frame(1514));
  CHECK(stack.receive().value_or(Bytes()).size() == 1514U + growth);
}

TEST_CASE_METHOD(Topology, "datagrams pass on lo as they were sent") {
  SKIP_UNLESS(carries_jumbo_frames(), "AF_XDP has no multi-buffer here");
  const Handle link = attach("lo");
  const Handle socket(outcome_of(::socket(AF_INET, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0)));
  const auto self =
      std::bit_cast<sockaddr>(sockaddr_in{AF_INET, htons(9), {htonl(INADDR_LOOPBACK)}});
  REQUIRE(::bind(socket, &self, sizeof(self)) == 0);
  Bytes room(65507);
  const auto next_size = [&] {
    ssize_t size = -1;
    wait_until([&] { return (size = ::recv(socket, room.data(), room.size(), 0)) >= 0; });
    return size;
  };

  REQUIRE(::sendto(socket, room.data(), room.size(), 0, &self, sizeof(self)) > 0);
  CHECK(next_size() == std::ssize(room));
  const int segment = 1200;
  REQUIRE(::setsockopt(socket, SOL_UDP, UDP_SEGMENT, &segment, sizeof(segment)) == 0);
  REQUIRE(::sendto(socket, room.data(), 2500, 0, &self, sizeof(self)) > 0);
  for (const ssize_t size : {1200, 1200, 100}) CHECK(next_size() == size);
}

}  // namespace compat
