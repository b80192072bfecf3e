#pragma once

#include <sys/uio.h>

#include "dataplane/workers/wiring.hpp"

namespace xb::dataplane {

// struct virtio_net_hdr, whose own header is not valid C++. Packet sockets and taps take it before
// each packet.
struct Offloads {
  u8 flags, segmentation;
  u16 header_size, segment_size, checksum_start, checksum_offset;
};

// The pieces of a burst's packets, for the kernel to gather.
class Parts {
 public:
  void clear() { count_ = 0; }
  void add(ByteSpan part) { parts_[count_++] = {part.data(), part.size()}; }
  // Adds the first frame of `batch`, and any segments that continue it, as one packet, which it
  // describes in `offloads`. Returns how many frames that took.
  u32 add_packet(std::span<const Outlet::Parcel> batch, Offloads& offloads);

  [[nodiscard]] size_t count() const { return count_; }
  std::span<iovec> from(size_t first) { return {&parts_[first], count_ - first}; }

 private:
  std::array<iovec, (3 + runtime::kMaxFragments) * kBurstSize> parts_{};
  size_t count_ = 0;
};

}  // namespace xb::dataplane
