#include "compat-tests/support/compat.hpp"

namespace compat {

TEST_CASE("the drop and pass examples give their verdicts and leave the frame alone") {
  FdLeakCheck leaks;
  auto [name, verdict] =
      GENERATE(table<std::string, u32>({{"drop", XDP_DROP}, {"pass", XDP_PASS}}));
  auto object = Object::load("examples/" + name);
  Run run = test_run(object.program(name), {.data = ip_frame()});
  REQUIRE_THAT(run, Succeeds());
  CHECK(run.retval == verdict);
  CHECK(run.data == ip_frame());
}

TEST_CASE("the ping responder answers on a real interface") {
  VethPair veth;
  auto object = Object::load("examples/ping_responder");
  Handle link = link_xdp(object.program("ping_responder"), veth.ifindex());
  REQUIRE_THAT(link, Succeeds());

  auto peer = veth.peer_socket(0x0800);
  // No stack here has this address, so only the program can answer.
  peer.send(ip_frame({.destination = "10.0.0.99", .protocol = IPPROTO_ICMP}));
  auto reply = peer.receive();
  REQUIRE(reply);
  CHECK(reply->at(34) == 0);
  CHECK(internet_checksum(ByteView(*reply).subspan(14, 20)) == 0);
  CHECK(internet_checksum(ByteView(*reply).subspan(34)) == 0);
  Transcript().observe("reply", *reply);
}

}  // namespace compat
