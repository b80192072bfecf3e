#include "dataplane/kernel/offloads.hpp"

#include <linux/if_ether.h>
#include <netinet/in.h>

#include "dataplane/frames/tcp_train.hpp"

namespace xb::dataplane {
namespace {

constexpr u8 kNeedsChecksum = 1;
constexpr u8 kSegmentTcp4 = 1;
constexpr u8 kSegmentTcp6 = 4;
constexpr u8 kSegmentUdp = 5;

Offloads with_partial_checksum(const Transport& transport) {
  return {.flags = kNeedsChecksum,
          .checksum_start = static_cast<u16>(transport.offset),
          .checksum_offset = static_cast<u16>(transport.checksum_offset)};
}

Offloads in_segments_of(u32 size, const Transport& transport) {
  Offloads offloads = with_partial_checksum(transport);
  offloads.segment_size = size;
  offloads.segmentation = transport.protocol == IPPROTO_UDP ? kSegmentUdp
                          : transport.ipv6                  ? kSegmentTcp6
                                                            : kSegmentTcp4;
  offloads.header_size = transport.offset + transport.header_size;
  return offloads;
}

// What the kernel knew of a local sender's frame before AF_XDP took it.
Offloads as_it_was_sent(const Packet& packet, const Transport& transport) {
  if (transport.protocol == IPPROTO_UDP && packet.size() > ETH_HLEN + protocol::kPassDeviceMtu) {
    // No MTU applies to what is to be segmented, even if it makes just one segment.
    return in_segments_of(transport.length - transport.header_size, transport);
  }
  const u32 headers = transport.offset + transport.header_size;
  const u32 segment_end =
      transport.network_offset + std::min<u32>(packet.frame.mtu, protocol::kPassDeviceMtu);
  // In generic mode, TCP arrives before it has been split.
  const bool is_unsplit = transport.protocol == IPPROTO_TCP && !transport.tunnelled &&
                          packet.size() > segment_end && segment_end > headers;
  return is_unsplit ? in_segments_of(segment_end - headers, transport)
                    : with_partial_checksum(transport);
}

}  // namespace

u32 Parts::add_packet(std::span<const Outlet::Parcel> batch, Offloads& offloads) {
  Packet& packet = *batch[0].packet;
  packet.for_each_part([&](ByteSpan part) { add(part); });
  offloads = {};
  if (!packet.partial_checksum && !(packet.gro && batch.size() > 1)) return 1;
  const std::optional<Transport> transport = find_transport(packet);
  if (!transport) return 1;

  TcpTrain train(packet, *transport);
  u32 frames = 1;
  for (; frames < batch.size() && batch[frames].ifindex == batch[0].ifindex; ++frames) {
    const ByteSpan payload = train.append(*batch[frames].packet);
    if (payload.empty()) break;
    add(payload);
  }
  if (frames > 1) {
    train.seal();
    offloads = in_segments_of(train.segment_size(), *transport);
  } else if (packet.partial_checksum) {
    offloads = as_it_was_sent(packet, *transport);
  }
  return frames;
}

}  // namespace xb::dataplane
