#include "compat-tests/topologies/topology.hpp"

namespace compat {
namespace {

// bond0 over s0 and s1, whose far ends are s0-far and s1-far.
struct Bonding : Topology {
  void add_slave(const std::string& name) {
    cables.add(name);
    shell("ip link set " + name + " down && ip link set " + name + " master bond0");
    Cables::wait_for_carrier(veth.host, name);
  }

  void make_bond(const std::string& options) {
    shell("ip link add bond0 address 02:00:00:00:00:01 up type bond miimon 50 " + options);
    add_slave("s0");
    add_slave("s1");
    Cables::wait_for_carrier(veth.host, "bond0");
  }

  // The bond refuses until it has seen the slave's carrier.
  static void activate(const std::string& slave) {
    REQUIRE(wait_until([&] {
      return shell("ip link set bond0 type bond active_slave " + slave + "; :").empty();
    }));
  }

  void check_slave(const std::string& name) const {
    CAPTURE(name);
    const RawSocket wire(veth.peer, name + "-far");
    const RawSocket stack("bond0");
    check_verdicts(wire, stack);
    CHECK(seen().ingress_ifindex == static_cast<u32>(ifindex_of(name)));
  }
};

}  // namespace

#define SKIP_WITHOUT_BONDS() SKIP_UNLESS(can_make("type bond"), "this kernel has no bonds")

TEST_CASE_METHOD(Bonding, "the verdicts hold on a bond through failover and changes of slaves") {
  SKIP_WITHOUT_BONDS();
  make_bond("mode active-backup");
  const Handle link = attach("bond0");
  activate("s0");
  check_slave("s0");

  // What a backup slave receives goes back out by the active one.
  const RawSocket active(veth.peer, "s0-far");
  set({.verdict = XDP_TX});
  Cables::wait_for_carrier(veth.host, "s1");
  RawSocket(veth.peer, "s1-far").send(test_frame());
  CHECK(active.receive() == test_frame());

  activate("s1");
  check_slave("s1");
  add_slave("s2");
  shell("ip link set s0 nomaster && ip link set s1 nomaster");
  check_slave("s2");
  shell("ip link set s0 master bond0 && ip link del s2");
  check_slave("s0");

  // A slave that has left has no program.
  shell("ip link set s1 up promisc on");
  Cables::wait_for_carrier(veth.peer, "s1-far");
  const RawSocket stack("s1");
  const RawSocket wire(veth.peer, "s1-far");
  wait_until_served(wire, stack);
  wire.send(test_frame());
  CHECK(stack.receive() == test_frame());
}

TEST_CASE_METHOD(Bonding, "the verdicts hold on an 802.3ad bond, which negotiates through them") {
  SKIP_WITHOUT_BONDS();
  make_bond("mode 802.3ad lacp_rate fast");
  const Handle link = attach("bond0");
  veth.peer.run(
      "ip link add far up type bond miimon 50 mode 802.3ad lacp_rate fast && for s in s0 s1; do "
      "ip link set $s-far down && ip link set $s-far master far; done");
  const RawSocket wire(veth.peer, "far");
  const RawSocket stack("bond0");
  // Collecting and distributing, at both ends.
  REQUIRE(wait_until(
      [] {
        return shell("grep -c 'port state: 63' /proc/thread-self/net/bonding/bond0; :") == "4\n";
      },
      20s));
  check_verdicts(wire, stack);
}

TEST_CASE_METHOD(Bonding, "a program runs on a bond or on its slave, never on both") {
  SKIP_WITHOUT_BONDS();
  make_bond("mode active-backup");
  {
    const Handle link = attach("s0");
    activate("s0");
    check_slave("s0");
    CHECK_THAT(link_xdp(object.program("obey"), ifindex_of("bond0")), FailsWith(EOPNOTSUPP));
  }
  const Handle link = attach("bond0");
  CHECK_THAT(link_xdp(object.program("obey"), ifindex_of("s0")), FailsWith(EEXIST));
}

TEST_CASE_METHOD(Bonding, "a closed link is at once out of the way of a bond and of its slave") {
  SKIP_WITHOUT_BONDS();
  make_bond("mode active-backup");
  const int program = object.program("obey");
  const std::array interfaces{ifindex_of("s0"), ifindex_of("bond0")};
  for (size_t turn = 0; turn < 20; ++turn) {
    const Handle link(link_xdp(program, interfaces.at(turn % 2)));
    REQUIRE_THAT(link, Succeeds());
  }
}

TEST_CASE_METHOD(Bonding, "a broadcast that leaves out the ingress leaves out its bond") {
  SKIP_WITHOUT_BONDS();
  make_bond("mode active-backup");
  const Handle link = attach("bond0");
  activate("s0");
  const RawSocket wire(veth.peer, "s0-far");
  wait_until_served(wire, RawSocket("bond0"));
  for (const u32 target : {static_cast<u32>(ifindex_of("bond0")), out}) {
    must(update(object.map("hashed_devices"), target, bpf_devmap_val{.ifindex = target}), "update");
  }
  set({.flags = BPF_F_BROADCAST | BPF_F_EXCLUDE_INGRESS});
  wire.send(test_frame(64, ORDER_DEVMAP_HASH));
  CHECK(beyond.receive() == test_frame(64, ORDER_DEVMAP_HASH));
  set({.verdict = XDP_TX});
  wire.send(test_frame());
  CHECK(wire.receive() == test_frame());
}

TEST_CASE_METHOD(Bonding, "a bond in a mode without XDP refuses a program") {
  SKIP_WITHOUT_BONDS();
  make_bond("mode balance-alb");
  CHECK_THAT(link_xdp(object.program("obey"), ifindex_of("bond0")), FailsWith(EOPNOTSUPP));
}

}  // namespace compat
