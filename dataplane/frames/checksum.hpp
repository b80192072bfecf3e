#pragma once

#include <optional>

#include "dataplane/frames/packet.hpp"

// A local sender leaves only the pseudo-header's sum in a TCP or UDP checksum, and notes beside the
// frame that a device must finish it. AF_XDP loses that note, so we tell by the sum itself.
namespace xb::dataplane {

// A TCP or UDP header, which lies wholly in the linear part of its frame.
struct Transport {
  u32 network_offset = 0;
  u32 offset = 0;
  u32 header_size = 0;
  u32 length = 0;           // With its payload.
  u32 checksum_offset = 0;  // From `offset`.
  u8 protocol = 0;
  bool ipv6 = false;
  bool tunnelled = false;
  bool partial = false;
};

// The ones' complement sum, in network byte order.
u16 sum_of(ByteView bytes);

// The header whose checksum is partial, also inside IP, GRE, VXLAN or Geneve tunnels; if none is,
// the outermost. Nothing for other protocols, fragments and truncated packets.
std::optional<Transport> find_transport(const Packet& packet);

bool has_partial_checksum(const Packet& packet);

// Does what the device would. A checksum that a program has changed stays as it is.
void finish_checksum(Packet& packet);

}  // namespace xb::dataplane
