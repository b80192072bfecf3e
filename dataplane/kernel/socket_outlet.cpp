#include "dataplane/kernel/socket_outlet.hpp"

#include <netinet/in.h>

#include "dataplane/frames/checksum.hpp"

namespace xb::dataplane {
namespace {

DropCause cause_of_send_error(int error) {
  switch (error) {
    case ENXIO:
    case ENODEV:
      return DropCause::bad_redirect;
    case ENETDOWN:
      return DropCause::link_down;
    case EMSGSIZE:
      return DropCause::too_large;
    case EAGAIN:
      return DropCause::ring_full;
    case ENOMEM:
      return DropCause::no_buffer;
    default:
      return DropCause::refused;
  }
}

}  // namespace

// Restores what the kernel knew of the frame before AF_XDP took it.
SocketOutlet::Offloads SocketOutlet::offloads_of(const Packet& packet) {
  const std::optional<Transport> transport =
      packet.partial_checksum ? find_transport(packet) : std::nullopt;
  if (!transport) return {};
  Offloads offloads{.flags = Offloads::kNeedsChecksum,
                    .checksum_start = static_cast<u16>(transport->offset),
                    .checksum_offset = static_cast<u16>(transport->checksum_offset)};

  // In generic mode TCP arrives before segmentation or after coalescing, and so above the MTU.
  const u32 headers = transport->offset + transport->header_size;
  const u32 segment_end = transport->network_offset + packet.frame.mtu;
  if (transport->protocol == IPPROTO_TCP && !transport->tunnelled && packet.size() > segment_end &&
      segment_end > headers) {
    offloads.segmentation = transport->ipv6 ? Offloads::kSegmentTcp6 : Offloads::kSegmentTcp4;
    offloads.header_size = headers;
    offloads.segment_size = segment_end - headers;
  }
  return offloads;
}

msghdr SocketOutlet::wrap(const Parcel& parcel, Envelope& envelope) {
  envelope.address = {.sll_family = AF_PACKET, .sll_ifindex = static_cast<int>(parcel.ifindex)};
  envelope.offloads = offloads_of(*parcel.packet);
  size_t parts = 0;
  envelope.parts[parts++] = {&envelope.offloads, sizeof(envelope.offloads)};
  parcel.packet->for_each_part([&](ByteSpan part) {
    envelope.parts[parts++] = {part.data(), part.size()};
  });
  return {.msg_name = &envelope.address,
          .msg_namelen = sizeof(envelope.address),
          .msg_iov = envelope.parts.data(),
          .msg_iovlen = parts};
}

void SocketOutlet::send(std::span<const Parcel> batch, QueueCounters& counters) {
  for (size_t i = 0; i < batch.size(); ++i) messages_[i].msg_hdr = wrap(batch[i], envelopes_[i]);
  for (size_t done = 0; done < batch.size();) {
    const int sent =
        ::sendmmsg(socket_->get(), &messages_[done], batch.size() - done, MSG_DONTWAIT);
    if (sent <= 0) counters.drop(cause_of_send_error(errno));
    done += std::max(sent, 1);
  }
}

}  // namespace xb::dataplane
