#include <bpf/libbpf.h>

#include "base/files.hpp"
#include "compat-tests/examples/example.hpp"

namespace compat {

TEST_CASE("flow_counter counts each flow's packets and bytes") {
  Example counter("flow_counter");
  for (u16 port : {1, 2, 1}) CHECK(counter.verdict(ip_frame({.source_port = port})) == XDP_PASS);
  using Totals = std::array<u64, 2>;
  auto totals = [&](const std::string& ports) {
    return value_at<Totals>(counter.map("flows"),
                            from_hex("0a000002 0a000001" + ports + "11000000"));
  };
  CHECK(totals("0001 07d0") == Totals{2, 128});
  CHECK(totals("0002 07d0") == Totals{1, 64});
}

TEST_CASE("protocol_counter counts, and drops what is blocked") {
  Example counter("protocol_counter");
  REQUIRE_THAT(update(counter.map("blocked"), IPPROTO_TCP, 1), Succeeds());
  CHECK(counter.verdict(ip_frame()) == XDP_PASS);
  CHECK(counter.verdict(ip_frame()) == XDP_PASS);
  CHECK(counter.verdict(ip_frame({.protocol = IPPROTO_TCP})) == XDP_DROP);
  CHECK(sum_over_cpus(counter.map("packets"), IPPROTO_UDP) == 2);
  CHECK(sum_over_cpus(counter.map("packets"), IPPROTO_TCP) == 1);
}

TEST_CASE("length_histogram counts each length") {
  Example histogram("length_histogram");
  for (size_t size : {72, 972, 72}) {
    CHECK(histogram.verdict(ip_frame({.payload = Bytes(size)})) == XDP_PASS);
  }
  CHECK(value_at<u64>(histogram.map("lengths"), 100) == 2);
  CHECK(value_at<u64>(histogram.map("lengths"), 1000) == 1);
}

TEST_CASE("snapshot keeps the last large frame") {
  OnCpu cpu(0);
  Example snapshot("snapshot");
  for (const Bytes& frame : {test_frame(1500, 1), test_frame(1024, 2), test_frame(1023, 3)}) {
    CHECK(snapshot.verdict(frame) == XDP_PASS);
  }
  Bytes copies(1024 * xb::possible_cpus());
  REQUIRE_THAT(lookup(snapshot.map("last_frame"), 0, copies.data()), Succeeds());
  CHECK(part_of(copies, 0, 1024) == test_frame(1024, 2));
}

TEST_CASE("http_observer reports requests and nothing else") {
  Example observer("http_observer");
  std::string long_request = "POST /" + std::string(100, 'x');
  for (std::string text : {"GET / HTTP/1.1\r\n", "HTTP/1.1 200 OK\r\n", long_request.c_str()}) {
    Bytes frame = ip_frame({.protocol = IPPROTO_TCP, .payload = Bytes(text.begin(), text.end())});
    CHECK(observer.verdict(frame) == XDP_PASS);
  }

  std::vector<std::string> reported;
  auto collect = [](void* list, void* record, size_t /*size*/) {
    const auto* words = static_cast<const u32*>(record);
    const auto* text = reinterpret_cast<const char*>(words + 5);
    static_cast<std::vector<std::string>*>(list)->emplace_back(text, words[4]);
    return 0;
  };
  ring_buffer* ring = ring_buffer__new(observer.map("requests"), collect, &reported, nullptr);
  REQUIRE(ring != nullptr);
  ring_buffer__consume(ring);
  ring_buffer__free(ring);
  CHECK(reported == std::vector<std::string>{"GET / HTTP/1.1\r\n", long_request.substr(0, 68)});
}

}  // namespace compat
