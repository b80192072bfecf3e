#pragma once

#include "compat-tests/traffic/rig.hpp"

namespace compat {

// A veth pair to build on, and the interface `out` to redirect to.
struct Topology {
  // Whether the kernel has that kind of device, such as "type bond".
  [[nodiscard]] static bool can_make(const std::string& kind) {
    return shell("ip link add name trial " + kind +
                 " 2>/dev/null && ip link del trial && echo y; :") != "";
  }

  static void wait_for_carrier(const NetworkNamespace& where, const std::string& interface) {
    REQUIRE(wait_until([&] {
      return where.run("ip link show dev " + interface).find("state UP") != std::string::npos;
    }));
  }

  [[nodiscard]] Handle attach(const std::string& interface, u32 flags = 0) const {
    Handle link(link_xdp(object.program("obey"), ifindex_of(interface), flags));
    must(link, "attach");
    return link;
  }

  void set(const plan& next) const { object.write("plan", next); }
  [[nodiscard]] sighting seen() const { return object.read<sighting>("at_ingress"); }

  // What `wire` sends meets the program, and on XDP_PASS reaches `stack`.
  void check_verdicts(const RawSocket& wire, const RawSocket& stack) const {
    const u32 runs = seen().runs;
    set({.verdict = XDP_PASS});
    wire.send(test_frame(1514));
    CHECK(stack.receive() == test_frame(1514));

    set({.verdict = XDP_TX});
    wire.send(test_frame(100));
    CHECK(wire.receive() == test_frame(100));

    set({.target = out});
    wire.send(test_frame(200, ORDER_REDIRECT));
    CHECK(beyond.receive() == test_frame(200, ORDER_REDIRECT));

    set({.verdict = XDP_DROP});
    wire.send(test_frame());
    wire.send(test_frame(64, ORDER_WITNESS));
    CHECK(stack.receive() == test_frame(64, ORDER_WITNESS));
    CHECK(seen().runs == runs + 4);
  }

  VethPair veth;
  Object object = Object::load("traffic");
  u32 out = Branch::create(veth, "out", "1500");
  RawSocket beyond{veth.peer, "out-far"};
};

}  // namespace compat
