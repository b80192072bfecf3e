#include <bpf/bpf.h>

#include <numeric>
#include <set>

#include "compat-tests/examples/example.hpp"

namespace compat {
namespace {

constexpr u32 kRingSize = 65537;

// Shares the first service's ring among `count` backends, from number `first` on.
void fill_ring(const Example& balancer, u32 first, u32 count) {
  std::vector<u32> positions(kRingSize), backends(kRingSize);
  std::iota(positions.begin(), positions.end(), 0);
  for (u32 position : positions) backends[position] = first + position % count;
  u32 size = kRingSize;
  REQUIRE(bpf_map_update_batch(balancer.map("rings"), positions.data(), backends.data(), &size,
                               nullptr) == 0);
}

}  // namespace

TEST_CASE("simple_balancer rewrites the destination and mends the checksums") {
  Example balancer("simple_balancer");
  CHECK(balancer.verdict(ip_frame()) == XDP_PASS);
  for (u32 slot = 0; slot < 256; ++slot) {
    must(update(balancer.map("backends"), slot, from_hex("0a000907 020000000907 0000")), "update");
  }
  for (u8 protocol : {IPPROTO_UDP, IPPROTO_TCP}) {
    CHECK(balancer.answer(ip_frame({.protocol = protocol})) ==
          ip_frame({.source_mac = kHostMac,
                    .destination_mac = {2, 0, 0, 0, 9, 7},
                    .destination = "10.0.9.7",
                    .protocol = protocol}));
  }
}

TEST_CASE("balancer tunnels flows to all backends, and keeps a flow where it was") {
  Example balancer("balancer");
  CHECK(balancer.verdict(ip_frame()) == XDP_PASS);
  must(update(balancer.map("services"), from_hex("0a000001 07d0 1100"), 0), "update");
  CHECK(balancer.verdict(ip_frame({.source_port = 999})) == XDP_DROP);
  for (u32 number = 1; number <= 5; ++number) {
    must(update(balancer.map("backends"), number, ipv4("10.0.9." + std::to_string(number))),
         "update");
  }

  Transcript transcript;
  auto backend_for = [&](u16 port) {
    Bytes frame = ip_frame({.source_port = port});
    Bytes tunnelled = balancer.answer(frame);
    transcript.observe("tunnelled", tunnelled);
    CHECK(tunnelled[kIpHeader + 9] == IPPROTO_IPIP);
    CHECK(internet_checksum(part_of(tunnelled, kIpHeader, 20)) == 0);
    CHECK(part_of(tunnelled, kTransportHeader, 50) == part_of(frame, kIpHeader, 50));
    return int{tunnelled[kIpHeader + 19]};
  };

  fill_ring(balancer, 1, 4);
  std::set<int> used;
  for (u16 port = 1; port <= 64; ++port) used.insert(backend_for(port));
  CHECK(used == std::set{1, 2, 3, 4});

  int before = backend_for(1);
  fill_ring(balancer, 5, 1);
  CHECK(backend_for(1) == before);
  CHECK(backend_for(65) == 5);
}

}  // namespace compat
