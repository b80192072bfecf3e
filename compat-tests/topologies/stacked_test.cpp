#include <linux/if_link.h>

#include "compat-tests/topologies/topology.hpp"

namespace compat {

TEST_CASE_METHOD(Topology, "the verdicts hold on a bridge, and on its port") {
  SKIP_UNLESS(can_make("type bridge"), "this kernel has no bridges");
  shell("ip link add br0 up type bridge mcast_snooping 0 && ip link set v0 master br0");
  Cables::wait_for_carrier(veth.host, "br0");
  const std::string hooked = GENERATE("v0", "br0");
  const Handle link = attach(hooked);
  check_verdicts(veth.peer_socket(), RawSocket("br0"));
  CHECK(seen().ingress_ifindex == static_cast<u32>(ifindex_of(hooked)));
}

TEST_CASE_METHOD(Topology, "the verdicts hold on a macvlan, and beneath it") {
  SKIP_UNLESS(can_make("link v0 type macvlan"), "this kernel has no macvlans");
  shell(
      "ip link set v0 address 02:00:00:00:00:99 &&"
      "ip link add mv0 link v0 address 02:00:00:00:00:01 up type macvlan");
  Cables::wait_for_carrier(veth.host, "mv0");
  const std::string hooked = GENERATE("v0", "mv0");
  const Handle link = attach(hooked);
  check_verdicts(veth.peer_socket(), RawSocket("mv0"));
  CHECK(seen().ingress_ifindex == static_cast<u32>(ifindex_of(hooked)));
}

TEST_CASE_METHOD(Topology, "the verdicts hold on a VLAN, and its frames pass beneath it") {
  SKIP_UNLESS(can_make("link v0 type vlan id 5"), "this kernel has no VLANs");
  shell("ip link add v0.5 link v0 up type vlan id 5");
  // As on a wire, the tag is in the frame. igb switches both directions at once.
  veth.peer.run("ethtool -K v1 rxvlan off txvlan off");
  veth.peer.run("ip link add v1.5 link v1 up type vlan id 5");
  Cables::wait_for_carrier(veth.peer, "v1.5");
  const RawSocket wire(veth.peer, "v1.5");
  const RawSocket stack("v0.5");
  SECTION("on it") {
    const Handle link = attach("v0.5");
    check_verdicts(wire, stack);
  }
  SECTION("beneath it") {
    const Handle link = attach("v0");
    wait_until_served(wire, stack);
    set({.verdict = XDP_PASS});  // For a NIC that takes the tag off before the kernel's XDP.
    wire.send(test_frame(1514));
    CHECK(stack.receive() == test_frame(1514));
  }
}

TEST_CASE_METHOD(Topology, "a tag that comes beside a frame reaches the stack, unseen") {
  SKIP_BEFORE_LINUX(6, 8, "VLAN tags in XDP's metadata");
  SKIP_UNLESS(can_make("type bridge"), "this kernel has no bridges");
  // A bridge takes the tag out of a frame, and a veth leaves it so.
  Branch::create(veth, "in", "1500");
  veth.peer.run(
      "ip link add br0 up type bridge && ip link set in-far master br0 && "
      "ip link add wire up type veth peer name wire-end && ip link set wire-end master br0 up");
  const std::string type = GENERATE("8021q", "8021ad");
  shell(
      "nft 'table netdev t { chain c { type filter hook ingress device in priority 0; "
      "ether type " +
      type + " vlan id 5 vlan pcp 3 counter; }; }'");
  const Handle link = attach("in");
  const RawSocket wire(veth.peer, "wire");
  const RawSocket stack("in");
  wait_until_served(wire, stack);

  Bytes tagged = test_frame(1000);
  const Bytes tag = type == "8021q" ? Bytes{0x81, 0, 0x60, 5} : Bytes{0x88, 0xa8, 0x60, 5};
  tagged.insert(tagged.begin() + 12, tag.begin(), tag.end());
  set({.verdict = XDP_PASS});
  wire.send(tagged);
  CHECK(stack.receive() == test_frame(1000));
  CHECK(seen().size == 1000);
  CHECK_THAT(shell("nft list chain netdev t c"), Catch::Matchers::ContainsSubstring("packets 1 "));
}

TEST_CASE_METHOD(Topology, "an upper device's program keeps one off the device beneath") {
  SKIP_UNLESS(can_make("type bridge"), "this kernel has no bridges");
  shell("ip link add br0 up type bridge && ip link set v0 master br0");
  CHECK_THAT(link_xdp(object.program("obey"), ifindex_of("br0"), XDP_FLAGS_DRV_MODE),
             FailsWith(EOPNOTSUPP));
  const Handle link = attach("br0");
  CHECK_THAT(link_xdp(object.program("obey"), ifindex_of("v0")), FailsWith(EEXIST));
}

}  // namespace compat
