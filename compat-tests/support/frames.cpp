#include "compat-tests/support/frames.hpp"

#include <arpa/inet.h>
#include <linux/if_ether.h>

#include <stdexcept>

namespace compat {
namespace {

void append(Bytes& to, ByteView more) { to.insert(to.end(), more.begin(), more.end()); }

void append_words(Bytes& to, std::initializer_list<size_t> words) {
  for (size_t word : words) append(to, bytes_of(htons(word)));
}

void put_word(Bytes& bytes, size_t offset, u16 word) {
  bytes[offset] = word >> 8;
  bytes[offset + 1] = word & 0xff;
}

Bytes ethernet_header(const Mac& source, const Mac& destination, u16 type) {
  Bytes header;
  append(header, destination);
  append(header, source);
  append_words(header, {type});
  return header;
}

Bytes transport_segment(const FrameSpec& spec, const Bytes& addresses) {
  Bytes segment;
  size_t checksum_offset = 2;
  if (spec.protocol == IPPROTO_TCP) {
    append_words(segment, {spec.source_port, spec.destination_port, 0, 1, 0, 1,
                           0x5000U | spec.tcp_flags, 0xffff, 0, 0});
    checksum_offset = 16;
  } else if (spec.protocol == IPPROTO_UDP) {
    append_words(segment, {spec.source_port, spec.destination_port, 8 + spec.payload.size(), 0});
    checksum_offset = 6;
  } else {
    append_words(segment, {spec.protocol == IPPROTO_ICMPV6 ? 0x8000U : 0x0800U, 0, 1, 1});
  }
  append(segment, spec.payload);

  Bytes covered;
  if (spec.protocol != IPPROTO_ICMP) {
    covered = addresses;
    append_words(covered, {spec.protocol, segment.size()});
  }
  append(covered, segment);
  put_word(segment, checksum_offset, internet_checksum(covered));
  return segment;
}

}  // namespace

Bytes ip_frame(const FrameSpec& spec) {
  Bytes addresses = ip_address(spec.source);
  append(addresses, ip_address(spec.destination));
  bool ipv4 = addresses.size() == 8;
  Bytes segment = transport_segment(spec, addresses);

  Bytes header;
  if (ipv4) {
    append_words(header, {0x4500, 20 + segment.size(), 0, 0, spec.ttl * 256U + spec.protocol, 0});
  } else {
    append_words(header, {0x6000, 0, segment.size(), spec.protocol * 256U + spec.ttl});
  }
  append(header, addresses);
  if (ipv4) put_word(header, 10, internet_checksum(header));

  Bytes frame =
      ethernet_header(spec.source_mac, spec.destination_mac, ipv4 ? ETH_P_IP : ETH_P_IPV6);
  append(frame, header);
  append(frame, segment);
  return frame;
}

Bytes test_frame(size_t size, u8 first) {
  Bytes frame = ethernet_header(kPeerMac, kHostMac, kTestEtherType);
  while (frame.size() < size) frame.push_back(first++);
  return frame;
}

Bytes ip_address(const std::string& text) {
  bool ipv6 = text.find(':') != std::string::npos;
  Bytes address(ipv6 ? 16 : 4);
  if (::inet_pton(ipv6 ? AF_INET6 : AF_INET, text.c_str(), address.data()) != 1) {
    throw std::runtime_error("not an IP address: " + text);
  }
  return address;
}

u16 internet_checksum(ByteView bytes) {
  u64 sum = 0;
  for (size_t at = 0; at < bytes.size(); ++at) sum += at % 2 == 0 ? bytes[at] << 8 : bytes[at];
  while (sum > 0xffff) sum = (sum & 0xffff) + (sum >> 16);
  return ~sum;
}

}  // namespace compat
