#include "dataplane/kernel/socket_outlet.hpp"

#include <netinet/in.h>

#include "dataplane/frames/tcp_train.hpp"

namespace xb::dataplane {
namespace {

constexpr u8 kNeedsChecksum = 1;
constexpr u8 kSegmentTcp4 = 1;
constexpr u8 kSegmentTcp6 = 4;
constexpr u8 kSegmentUdp = 5;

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

// Gives the kernel back what it knew of these frames before AF_XDP took them.
void SocketOutlet::restore_offloads(std::span<const Parcel> batch, Envelope& envelope) {
  Packet& packet = *batch[0].packet;
  const std::optional<Transport> transport = find_transport(packet);
  if (!transport) return;
  Offloads& offloads = envelope.offloads;
  offloads = {.flags = kNeedsChecksum,
              .checksum_start = static_cast<u16>(transport->offset),
              .checksum_offset = static_cast<u16>(transport->checksum_offset)};
  if (transport->protocol == IPPROTO_UDP && packet.size() > ETH_HLEN + protocol::kPassDeviceMtu) {
    // No MTU applies to what is to be segmented, even if it makes just one segment.
    offloads.segmentation = kSegmentUdp;
    offloads.segment_size = transport->length - transport->header_size;
  }
  if (transport->protocol != IPPROTO_TCP || transport->tunnelled) return;

  TcpTrain train(packet, *transport);
  for (const Parcel& next : batch.subspan(1)) {
    const ByteSpan payload =
        next.ifindex == batch[0].ifindex ? train.append(*next.packet) : ByteSpan();
    if (payload.empty()) break;
    add_part(payload);
    ++envelope.frames;
  }

  const u32 headers = transport->offset + transport->header_size;
  const u32 segment_end =
      transport->network_offset + std::min<u32>(packet.frame.mtu, protocol::kPassDeviceMtu);
  if (envelope.frames > 1) {
    train.seal();
    offloads.segment_size = train.segment_size();
  } else if (packet.size() > segment_end && segment_end > headers) {
    // In generic mode, TCP arrives before it has been split.
    offloads.segment_size = segment_end - headers;
  } else {
    return;
  }
  offloads.segmentation = transport->ipv6 ? kSegmentTcp6 : kSegmentTcp4;
  offloads.header_size = headers;
}

msghdr SocketOutlet::wrap(std::span<const Parcel> batch, Envelope& envelope) {
  const Packet& packet = *batch[0].packet;
  const u32 ifindex = only_ifindex_ != 0 ? only_ifindex_ : batch[0].ifindex;
  envelope = {.address = {.sll_family = AF_PACKET, .sll_ifindex = static_cast<int>(ifindex)},
              .frames = 1};
  const size_t first_part = part_count_;
  add_part(writable_bytes_of(envelope.offloads));
  if (labels_frames_) {
    std::memcpy(envelope.label.data(), &batch[0].ifindex, sizeof(u32));
    add_part(envelope.label);
  }
  packet.for_each_part([&](ByteSpan part) { add_part(part); });
  if (packet.partial_checksum) restore_offloads(batch, envelope);
  return {.msg_name = &envelope.address,
          .msg_namelen = sizeof(envelope.address),
          .msg_iov = &parts_[first_part],
          .msg_iovlen = part_count_ - first_part};
}

void SocketOutlet::send(std::span<const Parcel> batch, QueueCounters& counters) {
  part_count_ = 0;
  size_t count = 0;
  for (; !batch.empty(); ++count) {
    messages_[count].msg_hdr = wrap(batch, envelopes_[count]);
    batch = batch.subspan(envelopes_[count].frames);
  }
  for (size_t done = 0; done < count;) {
    const int sent = ::sendmmsg(socket_->get(), &messages_[done], count - done, MSG_DONTWAIT);
    if (sent <= 0) counters.drop(cause_of_send_error(errno), envelopes_[done].frames);
    done += std::max(sent, 1);
  }
}

}  // namespace xb::dataplane
