#include "base/files.hpp"
#include "compat-tests/examples/example.hpp"

namespace compat {

TEST_CASE("drop and pass give their verdicts") {
  FdLeakCheck leaks;
  CHECK(Example("drop").verdict(ip_frame()) == XDP_DROP);
  CHECK(Example("pass").verdict(ip_frame()) == XDP_PASS);
}

TEST_CASE("firewall drops and counts what a blocked source sends") {
  Example firewall("firewall");
  CHECK(firewall.verdict(ip_frame()) == XDP_PASS);
  CHECK(firewall.verdict(ip_frame({.protocol = 112})) == XDP_DROP);

  std::vector<u64> zeroes(xb::possible_cpus());
  REQUIRE_THAT(update(firewall.map("blocked"), ipv4("10.0.0.2"), zeroes), Succeeds());
  CHECK(firewall.verdict(ip_frame()) == XDP_DROP);
  CHECK(firewall.verdict(ip_frame({.source = "10.0.0.3"})) == XDP_PASS);
  CHECK(sum_over_cpus(firewall.map("blocked"), ipv4("10.0.0.2")) == 1);
}

TEST_CASE("prefix_filter follows the longest prefix") {
  Example filter("prefix_filter");
  auto add_rule = [&](const std::string& address, u32 length, u32 verdict) {
    REQUIRE_THAT(update(filter.map("rules"), std::array{length, ipv4(address)}, verdict),
                 Succeeds());
  };
  add_rule("10.0.0.0", 8, XDP_DROP);
  add_rule("10.1.0.0", 17, XDP_PASS);
  add_rule("10.1.2.3", 32, XDP_DROP);
  CHECK(filter.verdict(ip_frame({.source = "11.0.0.0"})) == XDP_PASS);
  CHECK(filter.verdict(ip_frame({.source = "10.1.128.0"})) == XDP_DROP);
  CHECK(filter.verdict(ip_frame({.source = "10.1.127.255"})) == XDP_PASS);
  CHECK(filter.verdict(ip_frame({.source = "10.1.2.3"})) == XDP_DROP);
}

TEST_CASE("checksum_filter notices a wrong last byte at any length") {
  Example filter("checksum_filter");
  for (size_t length : {1, 2, 3, 4, 7, 22, 119, 120, 121, 247, 1000, 1471, 1472}) {
    CAPTURE(length);
    Bytes frame = ip_frame({.payload = Bytes(length, 0xfe)});
    CHECK(filter.verdict(frame) == XDP_PASS);
    frame.back() ^= 1;
    CHECK(filter.verdict(frame) == XDP_DROP);
  }
}

TEST_CASE("pipeline drops at the stage that objects, and ends where a stage is missing") {
  Example pipeline("pipeline");
  CHECK(pipeline.verdict(ip_frame()) == XDP_PASS);
  CHECK(pipeline.verdict(ip_frame({.ttl = 0})) == XDP_DROP);
  CHECK(pipeline.verdict(ip_frame({.source = "127.0.0.1"})) == XDP_DROP);
  CHECK(pipeline.verdict(ip_frame({.protocol = IPPROTO_ICMP})) == XDP_DROP);
  std::vector<u64> dropped;
  dropped.reserve(8);
  for (u32 stage = 0; stage < 8; ++stage)
    dropped.push_back(sum_over_cpus(pipeline.map("dropped"), stage));
  CHECK(dropped == std::vector<u64>{0, 0, 0, 1, 0, 1, 0, 1});

  REQUIRE_THAT(erase(pipeline.map("stages"), 6), Succeeds());
  CHECK(pipeline.verdict(ip_frame({.protocol = IPPROTO_ICMP})) == XDP_PASS);
}

}  // namespace compat
