#pragma once

#include <netpacket/packet.h>
#include <sys/socket.h>

#include "dataplane/workers/wiring.hpp"

namespace xb::dataplane {

// Sends through a packet socket, to any interface of the socket's namespace, with one system call
// for a burst. Whether frames leave by the interface or enter its stack is the socket's matter.
class SocketOutlet final : public Outlet {
 public:
  // The socket has PACKET_VNET_HDR set.
  explicit SocketOutlet(SharedFd socket) : socket_(std::move(socket)) {}

  void send(std::span<const Parcel> batch, QueueCounters& counters) override;

 private:
  // struct virtio_net_hdr, whose own header is not valid C++.
  struct Offloads {
    static constexpr u8 kNeedsChecksum = 1;
    static constexpr u8 kSegmentTcp4 = 1;
    static constexpr u8 kSegmentTcp6 = 4;

    u8 flags, segmentation;
    u16 header_size, segment_size, checksum_start, checksum_offset;
  };

  struct Envelope {
    sockaddr_ll address;
    Offloads offloads;
    std::array<iovec, 2 + runtime::kMaxFragments> parts;
  };

  static Offloads offloads_of(const Packet& packet);
  static msghdr wrap(const Parcel& parcel, Envelope& envelope);

  SharedFd socket_;
  std::array<Envelope, kBurstSize> envelopes_{};
  std::array<mmsghdr, kBurstSize> messages_{};
};

}  // namespace xb::dataplane
