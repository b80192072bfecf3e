#include "bench/client/workloads.hpp"

#include <algorithm>
#include <numeric>

namespace bench {
namespace {

using Words = std::vector<u32>;

constexpr u32 kFlows = 16384;
constexpr u32 kMillion = 1'000'000;

Words counting_to(u32 count) {
  Words numbers(count);
  std::iota(numbers.begin(), numbers.end(), 0);
  return numbers;
}

u32 backend_address(u32 number) { return htonl(0x0a090001 + number); }

void block_some_protocols(Side& side) {
  side.fill("blocked", contents_of(Words{47, 50, 112}), contents_of(Words{1, 1, 1}));
}

void add_simple_backends(Side& side) {
  Words backends;
  for (u32 slot = 0; slot < 256; ++slot) {
    backends.insert(backends.end(), {backend_address(slot % 100), 2, slot % 100});
  }
  side.fill("backends", contents_of(counting_to(256)), contents_of(backends));
}

void block_half_of_the_sources(Side& side) {
  Words sources;
  for (u32 flow = 0; flow < kFlows; ++flow) sources.push_back(htonl(ADDRESS_OF_FLOW(2 * flow)));
  side.fill("blocked", contents_of(sources), Bytes(8 * sources.size()));
}

void add_service(Side& side) {
  constexpr u32 kBackends = 100;
  side.fill("services", from_hex("0a000001 07d0 0600"), bytes_of(u32{0}));
  Words backends = counting_to(kBackends), ring = counting_to(65537);
  std::transform(backends.begin(), backends.end(), backends.begin(), backend_address);
  side.fill("backends", contents_of(counting_to(kBackends)), contents_of(backends));
  for (u32& position : ring) position = ADDRESS_OF_FLOW(position) % kBackends;
  side.fill("rings", contents_of(counting_to(ring.size())), contents_of(ring));
}

// Each prefix covers one of the flows, so about 60% of the packets match one.
void add_prefixes(Side& side) {
  constexpr std::pair<u32, u32> kCountByLength[] = {{16, 500},  {20, 1000}, {22, 1500},
                                                    {24, 5000}, {28, 500},  {32, 1500}};
  Words keys, verdicts;
  for (auto [length, count] : kCountByLength) {
    for (u32 each = 0; each < count; ++each) {
      u32 address = ADDRESS_OF_FLOW(verdicts.size()) & ~u32{0} << (32 - length);
      keys.insert(keys.end(), {length, htonl(address)});
      verdicts.push_back(each % 8 == 0 ? XDP_PASS : XDP_DROP);
    }
  }
  side.fill("rules", contents_of(keys), contents_of(verdicts));
}

// So that a round of the cheapest programs lasts about as long as one of the others.
constexpr u32 kCheapRepeats = 5'000'000;

Bytes http_request() {
  std::string text =
      "GET /index.html HTTP/1.1\r\nHost: www.example.org\r\nAccept: text/html\r\n\r\n";
  return {text.begin(), text.end()};
}

}  // namespace

const std::vector<Workload>& workloads() {
  static const std::vector<Workload> all = {
      {.name = "flow_counter",
       .title = "Hash flow counter, 16,384 flows",
       .typical = true,
       .outputs = {"flows"}},
      {.name = "million_flows",
       .title = "Hash flow counter, a million flows",
       .typical = true,
       .source = "flow_counter",
       .flows = kMillion,
       .max_entries = {{"flows", 1 << 20}},
       .outputs = {"flows"}},
      {.name = "length_histogram",
       .title = "Hash of 16,384 lengths",
       .typical = true,
       .outputs = {"lengths"}},
      {.name = "firewall",
       .title = "Per-CPU hash firewall, 16,384 rules",
       .typical = true,
       .flows = 2 * kFlows,
       .prepare = block_half_of_the_sources,
       .outputs = {"blocked"},
       .verdicts = {XDP_PASS, XDP_DROP}},
      {.name = "balancer",
       .title = "LRU balancer with IP-in-IP",
       .typical = true,
       .frame = {.protocol = IPPROTO_TCP, .payload = Bytes(10)},
       .prepare = add_service,
       .outputs = {"connections", "traffic"},
       .verdicts = {XDP_TX}},
      {.name = "prefix_filter",
       .title = "LPM filter, 10,000 prefixes",
       .typical = true,
       .prepare = add_prefixes,
       .verdicts = {XDP_PASS, XDP_DROP}},
      {.name = "simple_balancer",
       .title = "Stateless balancer",
       .typical = true,
       .frame = {.protocol = IPPROTO_TCP, .payload = Bytes(10)},
       .prepare = add_simple_backends,
       .verdicts = {XDP_TX}},
      {.name = "checksum_filter",
       .title = "UDP checksum of 512 bytes",
       .typical = true,
       .frame = {.source_port = 0, .destination_port = 0xffff, .payload = test_frame(504)}},
      {.name = "ping_responder",
       .title = "Ping responder",
       .typical = true,
       .frame = {.protocol = IPPROTO_ICMP},
       .verdicts = {XDP_TX}},
      {.name = "packet_too_big",
       .title = "ICMP packet too big",
       .typical = true,
       .frame = {.payload = test_frame(560)},
       .verdicts = {XDP_TX}},
      {.name = "mac_swap", .title = "MAC swap", .repeat = kCheapRepeats, .verdicts = {XDP_TX}},
      {.name = "protocol_counter",
       .title = "Array counter",
       .repeat = kCheapRepeats,
       .prepare = block_some_protocols,
       .outputs = {"packets"},
       .verdicts = {XDP_PASS, XDP_DROP}},
      {.name = "http_observer",
       .title = "HTTP observer by ring buffer",
       .repeat = 150'000,
       .frame = {.protocol = IPPROTO_TCP, .payload = http_request()},
       .max_entries = {{"requests", 1 << 24}},
       .ring = "requests"},
      {.name = "router",
       .title = "Router, 750,000 routes",
       .flows = kRoutes,
       .repeat = 500'000,
       .prepare = build_routing_table,
       .outputs = {"router_frames"},
       .verdicts = {XDP_REDIRECT}},
      {.name = "pipeline",
       .title = "Chain of 8 tail calls",
       .outputs = {"dropped"},
       .verdicts = {XDP_PASS, XDP_DROP}},
      {.name = "snapshot",
       .title = "1 KB copy",
       .frame = {.payload = test_frame(1024)},
       .outputs = {"last_frame"}},
  };
  return all;
}

}  // namespace bench
