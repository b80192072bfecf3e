#pragma once

#include <netinet/in.h>

#include <array>
#include <string>

#include "compat-tests/support/outcome.hpp"

namespace compat {

using Mac = std::array<u8, 6>;

// Those of a VethPair's ends.
constexpr Mac kHostMac = {2, 0, 0, 0, 0, 1};
constexpr Mac kPeerMac = {2, 0, 0, 0, 0, 2};

// Set aside for local experiments: no stack sends it or answers it.
constexpr u16 kTestEtherType = 0x88b5;

// By default, from a VethPair's peer to its host. Addresses are IPv4 or IPv6.
struct FrameSpec {
  Mac source_mac = kPeerMac;
  Mac destination_mac = kHostMac;
  std::string source = "10.0.0.2";
  std::string destination = "10.0.0.1";
  u8 protocol = IPPROTO_UDP;  // Or TCP, or ICMP or ICMPV6 for an echo request.
  u16 source_port = 1000;
  u16 destination_port = 2000;
  u8 ttl = 64;
  u8 tcp_flags = 0x10;
  Bytes payload = Bytes(22);
};

// With all checksums filled in.
Bytes ip_frame(const FrameSpec& spec = {});
// Of kTestEtherType, from the peer to the host, with a payload that counts up from `first`.
Bytes test_frame(size_t size = 64, u8 first = 0);

// In network order: 4 bytes or 16.
Bytes ip_address(const std::string& text);
// In host order. It is 0 over bytes that contain their right checksum.
u16 internet_checksum(ByteView bytes);

}  // namespace compat
