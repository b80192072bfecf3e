#include <linux/if_ether.h>

#include "compat-tests/examples/example.hpp"

namespace compat {

TEST_CASE("mac_swap returns a frame to its sender") {
  CHECK(Example("mac_swap").answer(ip_frame()) ==
        ip_frame({.source_mac = kHostMac, .destination_mac = kPeerMac}));
}

TEST_CASE("ping_responder answers on a real interface") {
  VethPair veth;
  Example responder("ping_responder");
  Handle link = link_xdp(responder.program("ping_responder"), veth.ifindex());
  REQUIRE_THAT(link, Succeeds());

  auto peer = veth.peer_socket(ETH_P_IP);
  // No stack here has this address, so only the program can answer.
  peer.send(ip_frame({.destination = "10.0.0.99", .protocol = IPPROTO_ICMP}));
  auto reply = peer.receive();
  REQUIRE(reply);
  CHECK(reply->at(kTransportHeader) == 0);
  CHECK(internet_checksum(part_of(*reply, kIpHeader, 20)) == 0);
  CHECK(internet_checksum(ByteView(*reply).subspan(kTransportHeader)) == 0);
  Transcript().observe("reply", *reply);
  CHECK(responder.verdict(ip_frame()) == XDP_PASS);
}

TEST_CASE("packet_too_big quotes what exceeds the MTU and may not be fragmented") {
  Example example("packet_too_big");
  auto packet = [](size_t length, u8 flags) {
    Bytes frame = ip_frame({.payload = Bytes(length - 28, 7)});
    frame[kIpHeader + 6] = flags;
    return frame;
  };
  constexpr u8 kDontFragment = 0x40;
  CHECK(example.verdict(packet(576, kDontFragment)) == XDP_PASS);
  CHECK(example.verdict(packet(577, 0)) == XDP_PASS);

  Bytes big = packet(577, kDontFragment);
  Bytes reply = example.answer(big);
  CHECK(reply.size() == kTransportHeader + 8 + 68);
  CHECK(hex(part_of(reply, 0, 14)) == "0200000000020200000000010800");
  CHECK(hex(part_of(reply, kIpHeader + 12, 10)) == "0a0000010a0000020304");
  CHECK(hex(part_of(reply, kTransportHeader + 6, 2)) == "0240");
  CHECK(part_of(reply, kTransportHeader + 8, 68) == part_of(big, kIpHeader, 68));
  CHECK(internet_checksum(part_of(reply, kIpHeader, 20)) == 0);
  CHECK(internet_checksum(part_of(reply, kTransportHeader, 76)) == 0);
}

}  // namespace compat
