#pragma once

#include "base/bytes.hpp"
#include "runtime/skb_frame.hpp"

namespace xb::runtime {

// Checked access to a socket buffer's bytes, for the helpers and for dynptrs.
struct SkbPacket {
  using Frame = SkbFrame;

  static void* slice(const Frame& skb, u32 offset, void* buffer, u32 size);
  // Extends the linear part over the range first. Null if the packet is too short.
  static u8* pull(Frame& skb, u32 offset, u32 size);
  static i64 load(const Frame& skb, u32 offset, void* to, u32 size);
  static i64 store(Frame& skb, u32 offset, const void* from, u32 size, u64 flags);
};

// What `__sk_buff::protocol` is for a frame that has a whole Ethernet header.
u16 protocol_of_ethernet_frame(ByteView frame);

// The sum that `SkbFrame::checksum` must equal.
u32 checksum_from_network_header(const SkbFrame& skb);

}  // namespace xb::runtime
