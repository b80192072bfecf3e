#include "dataplane/kernel/socket_outlet.hpp"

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

msghdr SocketOutlet::wrap(std::span<const Parcel> batch, Envelope& envelope) {
  const u32 ifindex = only_ifindex_ != 0 ? only_ifindex_ : batch[0].ifindex;
  envelope = {.address = {.sll_family = AF_PACKET, .sll_ifindex = static_cast<int>(ifindex)}};
  const size_t first_part = parts_.count();
  parts_.add(writable_bytes_of(envelope.offloads));
  if (labels_frames_) {
    std::memcpy(envelope.label.data(), &batch[0].ifindex, sizeof(u32));
    parts_.add(envelope.label);
  }
  envelope.frames = parts_.add_packet(batch, envelope.offloads);
  const std::span<iovec> parts = parts_.from(first_part);
  return {.msg_name = &envelope.address,
          .msg_namelen = sizeof(envelope.address),
          .msg_iov = parts.data(),
          .msg_iovlen = parts.size()};
}

void SocketOutlet::send(std::span<const Parcel> batch, QueueCounters& counters) {
  parts_.clear();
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
