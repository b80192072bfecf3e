#pragma once

#include <sys/socket.h>

#include "compat-tests/topologies/cables.hpp"

namespace compat {

// A cable from v0 to v1 to build on, and the interface `out` to redirect to.
struct Topology {
  // Whether the kernel has that kind of device, such as "type bond".
  [[nodiscard]] static bool can_make(const std::string& kind) {
    return shell("ip link add name trial " + kind +
                 " 2>/dev/null && ip link del trial && echo y; :") != "";
  }

  [[nodiscard]] Handle attach(const std::string& interface, u32 flags = 0) const {
    Handle link(link_xdp(object.program("obey"), ifindex_of(interface), flags));
    must(link, "attach");
    return link;
  }

  void set(const plan& next) const { object.write("plan", next); }
  [[nodiscard]] sighting seen() const { return object.read<sighting>("at_ingress"); }

  // Many NICs reset their link for a program, and the broker needs a moment to follow a change of
  // slaves.
  static void wait_until_served(const RawSocket& wire, const RawSocket& stack) {
    const Bytes witness = test_frame(64, ORDER_WITNESS);
    REQUIRE(wait_until([&] {
      return ::send(wire.fd(), witness.data(), witness.size(), 0) > 0 && stack.receive(20ms);
    }));
    while (stack.receive(20ms)) {
    }
  }

  // What `wire` sends meets the program, and on XDP_PASS reaches `stack`.
  void check_verdicts(const RawSocket& wire, const RawSocket& stack) const {
    wait_until_served(wire, stack);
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
  Cables cables{veth};
  Object object = Object::load("traffic");
  u32 out = Branch::create(veth, "out", "1500");
  RawSocket beyond{veth.peer, "out-far"};
};

}  // namespace compat
