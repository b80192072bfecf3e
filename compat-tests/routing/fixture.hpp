#pragma once

#include "compat-tests/routing/call.h"
#include "compat-tests/support/compat.hpp"

namespace compat {

// A router's namespace with the interfaces a (10.0.1.1/24, fd01::1/64) and b (10.0.2.1/24,
// fd02::1/64, MTU 1400). Their peers are up and silent.
class Routing {
 public:
  static constexpr u32 kA = 10;
  static constexpr u32 kB = 20;

  Routing() {
    shell("echo 1 >/proc/sys/net/ipv4/ip_forward; echo 1 >/proc/sys/net/ipv6/conf/all/forwarding");
    ip("link add name a index 10 address 02:00:00:00:00:0a type veth peer name a_peer index 11\n"
       "link add name b index 20 address 02:00:00:00:00:0b type veth peer name b_peer index 21\n"
       "link set dev b mtu 1400\n"
       "link set a_peer up\nlink set b_peer up\nlink set dev a up\nlink set dev b up\n"
       "address add 10.0.1.1/24 dev a\naddress add fd01::1/64 dev a nodad\n"
       "address add 10.0.2.1/24 dev b\naddress add fd02::1/64 dev b nodad");
    // The kernel adds an address's local route from a work queue.
    REQUIRE(wait_until([] { return shell("ip -6 route show table local fd02::1") != ""; }));
  }

  // Lines for `ip -batch`.
  static void ip(const std::string& commands) { shell("ip -batch - <<E\n" + commands + "\nE"); }

  // `program` is "from_xdp" or "from_tc".
  [[nodiscard]] routing_call make(routing_call call, const char* program = "from_xdp",
                                  size_t frame_size = 64) const {
    must(update(object_.map("calls"), 0, call), "update");
    verdict_of(object_.program(program), test_frame(frame_size));
    return value_at<routing_call>(object_.map("calls"), 0);
  }

 private:
  NetworkNamespace network_;
  NetworkNamespace::Visit visit_{network_};
  Object object_ = Object::load("helpers");
};

}  // namespace compat
