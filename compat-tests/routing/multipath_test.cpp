#include <random>

#include "compat-tests/routing/fixture.hpp"

namespace compat {
namespace {

constexpr u32 kSkipNeighbour = 1U << 2;

struct RandomFlow {
  RandomFlow(std::mt19937& random, bool ipv6) {
    const auto number = [&] { return std::to_string(1 + random() % 250); };
    source = ipv6 ? "fd" + std::to_string(90 + random() % 9) + "::" + number()
                  : number() + ".0.1." + number();
    if (!ipv6 && (source.starts_with("127") || std::stoi(source) > 223)) source = "9.9.9.9";
    destination = ipv6 ? "fd95::" + number() : "10.9." + number() + "." + number();
    source_port = 1 + random() % 60000;
    destination_port = 1 + random() % 60000;
  }

  [[nodiscard]] routing_call call(u32 flags) const {
    routing_call made = {.flags = flags};
    const Bytes from = ip_address(source);
    const Bytes to = ip_address(destination);
    made.fib.family = from.size() == 4 ? AF_INET : AF_INET6;
    made.fib.ifindex = Routing::kA;
    made.fib.l4_protocol = IPPROTO_UDP;
    made.fib.sport = htons(source_port);
    made.fib.dport = htons(destination_port);
    std::memcpy(made.fib.ipv6_src, from.data(), from.size());
    std::memcpy(made.fib.ipv6_dst, to.data(), to.size());
    return made;
  }

  [[nodiscard]] std::string question() const {
    return "route get " + destination + " from " + source + " iif a ipproto udp sport " +
           std::to_string(source_port) + " dport " + std::to_string(destination_port) + "\n";
  }

  std::string source;
  std::string destination;
  u16 source_port;
  u16 destination_port;
};

}  // namespace

TEST_CASE_METHOD(Routing, "fib_lookup takes the stack's hop of a multipath route") {
  SKIP_BEFORE_LINUX(6, 11, "a seed for the multipath hash");
  ip("route add 10.9.0.0/16 nexthop via 10.0.2.2 nexthop via 10.0.2.3 weight 3 nexthop via "
     "10.0.2.4\n"
     "route add fd95::/16 nexthop via fd02::2 weight 2 nexthop via fd02::3\n"
     "route append fd95::/16 via fd02::4");
  for (const char* host : {"2", "3", "4"}) {
    for (const std::string prefix : {"10.0.2.", "fd02::"}) {
      ip("neighbour add " + prefix + host + " lladdr 02:00:00:00:00:0" + host + " dev b");
    }
  }
  shell("echo 0 | tee /proc/sys/net/ipv4/conf/*/rp_filter");

  std::mt19937 random(1);
  const auto set = [](const std::string& name, int value) {
    shell("echo " + std::to_string(value) + " | tee /proc/sys/net/ipv?/fib_multipath_hash_" + name);
  };
  set("fields", 0x25);
  for (const int policy : {0, 1, 2, 3}) {
    set("policy", policy);
    if (policy == 2) set("seed", 12345);
    for (const bool ipv6 : {false, true}) {
      // Linux itself hashes a whole IPv4 packet otherwise than a lookup's fields, then.
      if (policy == 3 && !ipv6) continue;
      CAPTURE(policy, ipv6);
      std::string questions;
      std::string hops;
      for (u32 count = 0; count < 40; ++count) {
        const RandomFlow flow(random, ipv6);
        questions += flow.question();
        const routing_call made = make(flow.call(count % 2 == 0 ? 0 : kSkipNeighbour));
        REQUIRE(made.result == BPF_FIB_LKUP_RET_SUCCESS);
        const auto* gateway = reinterpret_cast<const u8*>(made.fib.ipv6_dst);
        hops += std::to_string(gateway[ipv6 ? 15 : 3]);
      }
      CHECK(hops ==
            shell("ip -batch - <<E | sed -n 's/.* via [^ ]*\\(.\\) .*/\\1/p' | tr -d '\\n'\n" +
                  questions + "E"));
    }
  }
}

}  // namespace compat
