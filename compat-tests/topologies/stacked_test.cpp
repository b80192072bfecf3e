#include <linux/if_link.h>

#include "compat-tests/topologies/topology.hpp"

namespace compat {

TEST_CASE_METHOD(Topology, "the verdicts hold on a bridge, and on its port") {
  SKIP_UNLESS(can_make("type bridge"), "this kernel has no bridges");
  shell("ip link add br0 up type bridge mcast_snooping 0 && ip link set v0 master br0");
  wait_for_carrier(veth.host, "br0");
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
  wait_for_carrier(veth.host, "mv0");
  const std::string hooked = GENERATE("v0", "mv0");
  const Handle link = attach(hooked);
  check_verdicts(veth.peer_socket(), RawSocket("mv0"));
  CHECK(seen().ingress_ifindex == static_cast<u32>(ifindex_of(hooked)));
}

TEST_CASE_METHOD(Topology, "the verdicts hold on a VLAN, and its frames pass beneath it") {
  SKIP_UNLESS(can_make("link v0 type vlan id 5"), "this kernel has no VLANs");
  shell("ip link add v0.5 link v0 up type vlan id 5");
  // As on a wire, the tag is in the frame.
  veth.peer.run("ethtool -K v1 txvlan off && ip link add v1.5 link v1 up type vlan id 5");
  wait_for_carrier(veth.peer, "v1.5");
  const RawSocket wire(veth.peer, "v1.5");
  const RawSocket stack("v0.5");
  SECTION("on it") {
    const Handle link = attach("v0.5");
    check_verdicts(wire, stack);
  }
  SECTION("beneath it") {
    const Handle link = attach("v0");
    wire.send(test_frame(1514));
    CHECK(stack.receive() == test_frame(1514));
  }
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
