#include <cstring>
#include <map>
#include <random>

#include "compat-tests/routing/fixture.hpp"

namespace compat {
namespace {

struct Query {
  std::string destination;
  u64 flags = 0;
  u32 ifindex = Routing::kA;
  u16 length = 100;
  std::string source;
  u32 table = 0;
  u32 mark = 0;
};

routing_call call_for(const Query& query) {
  const Bytes destination = ip_address(query.destination);
  const bool is_ipv4 = destination.size() == 4;
  const Bytes source = ip_address(!query.source.empty() ? query.source
                                  : is_ipv4             ? "10.0.1.9"
                                                        : "fd01::9");
  routing_call call{};
  call.flags = query.flags;
  call.fib.family = is_ipv4 ? AF_INET : AF_INET6;
  call.fib.tot_len = query.length;
  call.fib.ifindex = query.ifindex;
  std::memcpy(call.fib.ipv6_dst, destination.data(), destination.size());
  std::memcpy(call.fib.ipv6_src, source.data(), source.size());
  std::memcpy(&call.fib.h_vlan_proto, &query.table, sizeof(query.table));
  std::memcpy(call.fib.smac, &query.mark, sizeof(query.mark));
  return call;
}

// Compares the result and every byte of the parameters with the kernel's.
struct ComparedRouting : Routing {
  void observe(const Query& query, const char* program = "from_xdp", size_t frame_size = 64) {
    const routing_call made = make(call_for(query), program, frame_size);
    transcript.observe(step + ": " + query.destination + " with flags " +
                           std::to_string(query.flags) + " from " + std::to_string(query.ifindex) +
                           " " + program,
                       std::to_string(made.result) + " " + hex(bytes_of(made.fib)));
  }

  // Runs each command in turn, and looks up all the destinations after each.
  void follow(const std::vector<std::string>& commands, const std::vector<Query>& queries) {
    for (const std::string& command : commands) {
      step = command;
      shell(command);
      for (const Query& query : queries) observe(query);
    }
  }

  Transcript transcript;
  std::string step;
};

constexpr u64 kNoNeighbour = abi::kFibSkipNeighbour;

}  // namespace

TEST_CASE_METHOD(Routing, "fib_lookup gives a route's interface, gateway and addresses") {
  ip("route add 10.9.0.0/16 via 10.0.2.2 metric 7");
  CHECK(make(call_for({"10.9.1.1"})).result == BPF_FIB_LKUP_RET_NO_NEIGH);
  ip("neighbour add 10.0.2.2 dev b lladdr 02:00:00:00:02:02");
  const routing_call found = make(call_for({"10.9.1.1"}));
  CHECK(found.result == BPF_FIB_LKUP_RET_SUCCESS);
  CHECK(found.fib.ifindex == kB);
  CHECK(found.fib.rt_metric == 7);
  CHECK(found.fib.mtu_result == 1400);
  CHECK(hex(bytes_of(found.fib.ipv4_dst)) == "0a000202");
  CHECK(hex(found.fib.smac) == "02000000000b");
  CHECK(hex(found.fib.dmac) == "020000000202");
}

TEST_CASE_METHOD(ComparedRouting, "fib_lookup agrees with the kernel on every kind of route") {
  ip(R"(neighbour add 10.0.2.2 dev b lladdr 02:00:00:00:02:02
        neighbour add fd02::2 dev b lladdr 02:00:00:00:06:02 nud stale
        neighbour add 10.0.2.3 dev b nud failed
        route add 10.1.0.0/16 via 10.0.2.2
        route add blackhole 10.1.1.0/24
        route add unreachable 10.1.2.0/24
        route add prohibit 10.1.3.0/24
        route add throw 10.1.4.0/24
        route add 10.1.5.0/24 via 10.0.2.2 mtu lock 1300
        route add 10.1.6.0/24 via 10.0.2.2 mtu 1300
        route add 10.1.7.0/24 via inet6 fd02::2 dev b
        route add 10.1.8.0/24 dev a src 10.0.2.1
        route add 10.2.0.0/16 via 10.0.2.2 table default
        route add 10.1.0.0/17 via 10.0.1.2 table 1000
        route add fd10::/32 via fd02::2
        route add blackhole fd10:0:1::/48
        route add unreachable fd10:0:2::/48
        route add prohibit fd10:0:3::/48
        route add throw fd10:0:4::/48
        route add fd10:0:5::/48 via fd02::2 mtu lock 1300
        route add fd10:0:6::/48 via fd02::2 mtu 1300
        route add fd10::/33 via fd01::2 table 1000)");
  for (const char* destination :
       {"10.0.2.2",    "10.0.2.3",    "10.0.2.1",    "10.0.2.255",  "10.1.0.1",    "10.1.1.1",
        "10.1.2.1",    "10.1.3.1",    "10.1.4.1",    "10.1.5.1",    "10.1.6.1",    "10.1.7.1",
        "10.1.8.1",    "10.2.0.1",    "10.3.0.1",    "127.0.0.1",   "224.0.0.1",   "fd02::2",
        "fd02::3",     "fd02::1",     "fd10::1",     "fd10:0:1::1", "fd10:0:2::1", "fd10:0:3::1",
        "fd10:0:4::1", "fd10:0:5::1", "fd10:0:6::1", "fd11::1",     "fe80::1",     "ff0e::1",
        "::1"}) {
    for (const u64 flags :
         {u64{0}, kNoNeighbour, u64{BPF_FIB_LOOKUP_DIRECT}, u64{BPF_FIB_LOOKUP_OUTPUT}}) {
      observe({destination, flags});
    }
    observe({destination, BPF_FIB_LOOKUP_OUTPUT, kB});
    observe({destination, 0, kA, 1350});
    observe({destination, 0, kA, 1401});
    observe({destination, 0, kA, 0}, "from_tc", 1418);
    observe({destination, 0, kA, 0}, "from_tc", 1419);
    if (!kernel_at_least(6, 7)) continue;
    observe({destination, abi::kFibSource});
    observe({.destination = destination,
             .flags = BPF_FIB_LOOKUP_DIRECT | abi::kFibTableId | kNoNeighbour,
             .table = 1000});
  }
}

TEST_CASE_METHOD(ComparedRouting, "fib_lookup checks its arguments") {
  CHECK(make(call_for({"10.0.2.2", 1 << 20})).result == -EINVAL);
  CHECK(make(call_for({"10.0.2.2", 0, 999})).result == -ENODEV);
  CHECK(make(call_for({"fd02::2", 0, 0})).result == -ENODEV);
  routing_call other_family = call_for({"10.0.2.2"});
  other_family.fib.family = AF_UNIX;
  CHECK(make(other_family).result == -EAFNOSUPPORT);
  constexpr u64 kVlan = 64;
  observe({"10.0.2.2", kVlan}, "from_tc");
  if (kernel_at_least(7, 3)) observe({"10.0.2.2", kVlan});
}

TEST_CASE_METHOD(ComparedRouting, "fib_lookup follows neighbours, interfaces and settings") {
  follow(
      {"ip route add default via 10.0.2.2; ip route add default via fd02::2",
       "ip neighbour add 10.0.2.2 dev b lladdr 02:00:00:00:02:02",
       "ip neighbour add fd02::2 dev b lladdr 02:00:00:00:06:02",
       "ip neighbour replace 10.0.2.2 dev b lladdr 02:00:00:00:02:03 nud stale",
       "echo 0 >/proc/sys/net/ipv4/conf/a/forwarding",
       "echo 0 >/proc/sys/net/ipv6/conf/a/forwarding",
       "echo 1 | tee /proc/sys/net/ipv[46]/conf/a/forwarding", "ip link set dev b mtu 1350",
       "ip neighbour delete fd02::2 dev b", "ip link set dev b address 02:00:00:00:00:0c",
       "ip route add default via 10.0.1.2 metric 9; ip route add default via fd01::2 metric 2000",
       "ip link set dev b down", "ip link set dev b up", "ip address delete 10.0.1.1/24 dev a",
       "ip link delete dev b"},
      {{"10.9.9.9"}, {"fd99::9"}, {"10.0.2.2"}});
}

TEST_CASE_METHOD(ComparedRouting, "fib_lookup follows routes that compete for a prefix") {
  ip("route add fd99::/16 nexthop via fd02::2 nexthop via fd02::3\n"
     "route add 10.0.0.0/8 nexthop via 10.0.1.2 nexthop via 10.0.2.2");
  follow(
      {
          "ip route add 10.9.0.0/16 via 10.0.2.2 metric 5; ip route delete fd99::/16 via fd02::2",
          "ip route add 10.9.0.0/16 via 10.0.2.3 metric 9",
          "ip route append 10.9.0.0/16 via 10.0.2.4 metric 5",
          "ip route prepend 10.9.0.0/16 via 10.0.2.5 metric 5",
          "ip route replace 10.9.0.0/16 via 10.0.1.6 metric 5",
          "ip route delete 10.9.0.0/16 via 10.0.2.2",
          "ip route delete 10.9.0.0/16",
          "ip route delete 10.9.0.0/16",
          "ip nexthop add id 1 via 10.0.1.7 dev a; ip route add 10.9.9.0/24 nhid 1",
          "ip nexthop replace id 1 via 10.0.2.8 dev b",
          "ip nexthop delete id 1",
          "ip route append fd99::/16 via fd01::4; ip route delete fd99::/16 via fd02::3",
          "ip route replace fd99::/16 via fd02::5",
          "ip route add fd99::/16 via fd02::6 metric 1",
          "ip -6 route flush fd99::/16",
          "ip route flush root 10.9.0.0/16; ip link set dev b down",
      },
      {{"10.9.9.9", kNoNeighbour}, {"fd99::9", kNoNeighbour}});
}

TEST_CASE_METHOD(ComparedRouting, "fib_lookup weighs local routes against the main table's") {
  ip("neighbour replace 10.0.2.2 lladdr 02:00:00:00:00:22 dev b\n"
     "route add 10.9.0.0/16 via 10.0.2.2 metric 7");
  follow(
      {
          "true",
          "ip address add 10.9.9.9/32 dev a",
          "ip route add 10.9.9.9/32 via 10.0.2.2",
          "ip route add local 10.9.0.0/20 dev lo",
          "ip route add 10.9.9.0/24 via 10.0.2.2 mtu lock 1300",
          "ip route delete local 10.9.9.9/32 dev a",
          "ip route delete 10.9.9.9/32",
          "ip route delete local 10.9.0.0/20 dev lo",
          "ip neighbour replace 10.0.2.2 lladdr 02:00:00:00:00:23 dev b",
          "ip link set dev b mtu 1450",
          "ip neighbour delete 10.0.2.2 dev b",
      },
      {{"10.9.9.9"},
       {"10.9.9.1"},
       {"10.9.1.1"},
       {"10.9.200.1"},
       {"10.9.1.1", BPF_FIB_LOOKUP_DIRECT}});
}

TEST_CASE("fib_lookup chooses a source among an interface's addresses") {
  COMPARE_WITH_LINUX(6, 7);
  ComparedRouting routing;
  Routing::ip(
      "address add 10.0.3.1/24 dev b\naddress add 10.0.3.9/24 dev b\naddress add fd03::1/64 dev b "
      "nodad\n"
      "route add 10.7.0.0/16 via 10.0.3.2\nroute add 10.8.0.0/16 dev b\n"
      "route add 10.9.0.0/16 via 10.5.5.5 dev b onlink");
  for (const char* destination :
       {"10.0.3.5", "10.7.0.1", "10.8.0.1", "10.9.0.1", "fd02::7", "fd03::7"}) {
    routing.observe({destination, kNoNeighbour | abi::kFibSource});
  }
}

TEST_CASE_METHOD(ComparedRouting, "fib_lookup follows policy rules") {
  ip("route add default via 10.0.1.2\nroute add default via 10.0.2.2 table 7\n"
     "route add default via fd01::2\nroute add default via fd02::2 table 7\n"
     "route add throw 10.8.0.0/16 table 7\nroute add throw fd88::/16 table 7");
  std::vector<Query> queries;
  for (const char* destination : {"10.9.9.9", "10.8.8.8", "10.0.2.1", "fd99::9", "fd88::8"}) {
    queries.push_back({destination, kNoNeighbour});
    queries.push_back({destination, kNoNeighbour, kB});
    queries.push_back({destination, kNoNeighbour | BPF_FIB_LOOKUP_DIRECT});
    if (!kernel_at_least(6, 10)) continue;
    queries.push_back(
        {.destination = destination, .flags = kNoNeighbour | abi::kFibMark, .mark = 0x15});
  }
  std::vector<std::string> commands = {"ip rule add from 10.0.1.8/31 lookup 7 pref 5",
                                       "ip -6 rule add from fd01::8/127 lookup 7 pref 5"};
  for (const char* rule :
       {"iif b blackhole", "fwmark 5/0xf prohibit", "not iif b unreachable", "iif a lookup main"}) {
    commands.push_back(std::string("for v in 4 6; do ip -$v rule add ") + rule + "; done");
  }
  follow(commands, queries);
}

TEST_CASE_METHOD(Routing, "fib_lookup spreads flows over next hops by their weights") {
  ip("route add 10.9.0.0/16 nexthop via 10.0.1.2 weight 1 nexthop via 10.0.2.2 weight 3");
  std::map<u32, int> flows;
  for (int host = 0; host < 400; ++host) {
    const routing_call call = call_for(
        {"10.9." + std::to_string(host / 20) + "." + std::to_string(host % 20), kNoNeighbour});
    const u32 ifindex = make(call).fib.ifindex;
    if (host % 50 == 0) CHECK(make(call).fib.ifindex == ifindex);
    ++flows[ifindex];
  }
  CHECK(flows[kA] > 40);
  CHECK(flows[kB] > 240);
}

// Large enough for direct tables. $ROUTING_PREFIXES=750000 tries one of the Internet's size.
TEST_CASE_METHOD(ComparedRouting, "fib_lookup agrees with the kernel on a large table") {
  std::mt19937 random(seed());
  const auto address = [](u32 bits) {
    return std::to_string(11 + (bits >> 24) % 100) + "." + std::to_string(bits >> 16 & 0xff) + "." +
           std::to_string(bits >> 8 & 0xff) + "." + std::to_string(bits & 0xff);
  };
  observe({"10.0.2.2"});
  const u64 count = number_from_environment("ROUTING_PREFIXES", 45000);
  std::vector<u32> prefixes;
  FILE* batch = ::popen("ip -batch -", "w");
  while (prefixes.size() < count) {
    const u32 length = random() % 4 == 0 ? 12 + random() % 21 : 24;
    prefixes.push_back(random() >> (32 - length) << (32 - length));
    std::fprintf(batch, "route replace %s/%u via 10.0.2.%lu\n", address(prefixes.back()).c_str(),
                 length, 2 + random() % 200);
  }
  REQUIRE(::pclose(batch) == 0);
  for (int gateway = 2; gateway < 100; gateway += 10) {
    ip("neighbour replace 10.0.2." + std::to_string(gateway) +
       " lladdr 02:00:00:00:00:" + std::to_string(gateway) + " dev b");
  }
  // Once as the notifications left it, and once as a dump gives it.
  for (const char* command : {"true", "ip address delete 10.0.1.1/24 dev a"}) {
    shell(command);
    for (int query = 0; query < 300; ++query) {
      const std::string destination = address(prefixes[random() % count] ^ random() % 512);
      observe({destination, kNoNeighbour, kB});
      observe({destination, 0, kB});
    }
  }
}

}  // namespace compat
