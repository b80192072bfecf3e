#pragma once

#include <linux/if_ether.h>
#include <netpacket/packet.h>
#include <sys/socket.h>

#include "dataplane/kernel/offloads.hpp"

namespace xb::dataplane {

// Sends through a packet socket, to any interface of the socket's namespace, with one system call
// for a burst. Whether frames leave by the interface or enter its stack is the socket's matter.
class SocketOutlet final : public Outlet {
 public:
  // The socket has PACKET_VNET_HDR set.
  explicit SocketOutlet(SharedFd socket) : socket_(std::move(socket)) {}

  // Sends every parcel on this interface, whichever it names.
  void send_all_on(u32 ifindex) { only_ifindex_ = ifindex; }

  // Puts a header before each frame that starts with its parcel's `ifindex`. See protocol::Bypass
  // and protocol::ClientSocket.
  void label_frames() { labels_frames_ = true; }

  void send(std::span<const Parcel> batch, QueueCounters& counters) override;

 private:
  struct Envelope {
    sockaddr_ll address;
    Offloads offloads;
    u32 frames;
    std::array<u8, ETH_HLEN> label;
  };

  // Takes one or more parcels from the front of `batch`.
  msghdr wrap(std::span<const Parcel> batch, Envelope& envelope);

  SharedFd socket_;
  u32 only_ifindex_ = 0;
  bool labels_frames_ = false;
  std::array<Envelope, kBurstSize> envelopes_{};
  std::array<mmsghdr, kBurstSize> messages_{};
  Parts parts_;
};

}  // namespace xb::dataplane
