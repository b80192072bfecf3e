#include <fmt/core.h>

#include <unordered_set>

#include "bench/client/route_writer.hpp"
#include "bench/client/workloads.hpp"
#include "compat-tests/support/network.hpp"

namespace bench {
namespace {

constexpr u32 kGateways = 16;
constexpr u32 kFirstGateway = 0x0a00000a;
// Roughly the Internet's mixture.
constexpr u8 kPrefixLengths[] = {24, 24, 24, 24, 24, 24, 24, 24, 24, 24, 23, 23, 22, 22, 21, 20};

void add_routes() {
  RouteWriter writer;
  std::unordered_set<u64> added;
  for (u32 flow = 0; added.size() < kRoutes; ++flow) {
    u8 length = kPrefixLengths[flow % std::size(kPrefixLengths)];
    u32 prefix = DESTINATION_OF_FLOW(flow) & ~u32{0} << (32 - length);
    if (added.insert(u64{prefix} << 8 | length).second) {
      writer.add(prefix, length, kFirstGateway + flow % 251 % kGateways);
    }
  }
  writer.flush();
}

}  // namespace

void build_routing_table(Side& side) {
  static VethPair veth;
  veth.host.run("echo 1 > /proc/sys/net/ipv4/ip_forward");
  for (u32 gateway = kFirstGateway; gateway < kFirstGateway + kGateways; ++gateway) {
    veth.host.run(fmt::format("ip neighbour add 10.0.0.{0} lladdr 02:00:00:00:01:{0:02x} dev v0",
                              gateway & 0xff));
  }
  add_routes();
  side.fill("router_ports", bytes_of(veth.ifindex()), bytes_of(veth.ifindex()));
}

}  // namespace bench
