#include "runtime/helpers/skb/packet.hpp"

#include <linux/if_ether.h>
#include <netinet/in.h>

#include <algorithm>
#include <bit>
#include <cerrno>

#include "runtime/helpers/checksum.hpp"

namespace xb::runtime {
namespace {

// What bytes at `offset` add to the packet's sum: at an odd one, their halves change places.
u32 checksum_term(const u8* bytes, u32 size, u32 offset) {
  return std::rotr(checksum::of(bytes, size), offset % 2 == 0 ? 0 : 8);
}

}  // namespace

void* SkbPacket::slice(const Frame& skb, u32 offset, void* buffer, u32 size) {
  const u64 end = u64{offset} + size;
  u8* bytes = frame_pointer(skb.md.data) + offset;
  if (end <= skb.md.data_end - skb.md.data) return bytes;
  return end <= skb.md.len && buffer != nullptr ? std::memmove(buffer, bytes, size) : nullptr;
}

u8* SkbPacket::pull(Frame& skb, u32 offset, u32 size) {
  if (u64{offset} + size > skb.md.len) return nullptr;
  skb.md.data_end = std::max(skb.md.data_end, skb.md.data + offset + size);
  return frame_pointer(skb.md.data + offset);
}

i64 SkbPacket::load(const Frame& skb, u32 offset, void* to, u32 size) {
  if (u64{offset} + size > skb.md.len) {
    std::memset(to, 0, size);
    return -EFAULT;
  }
  std::memmove(to, frame_pointer(skb.md.data + offset), size);
  return 0;
}

i64 SkbPacket::store(Frame& skb, u32 offset, const void* from, u32 size, u64 flags) {
  if ((flags & ~u64{BPF_F_RECOMPUTE_CSUM | BPF_F_INVALIDATE_HASH}) != 0) return -EINVAL;
  u8* target = pull(skb, offset, size);
  if (target == nullptr) return -EFAULT;
  const u32 old_term = checksum_term(target, size, offset);
  std::memmove(target, from, size);
  if ((flags & BPF_F_RECOMPUTE_CSUM) != 0) {
    skb.checksum = checksum::add(checksum::subtract(skb.checksum, old_term),
                                 checksum_term(target, size, offset));
  }
  if ((flags & BPF_F_INVALIDATE_HASH) != 0) skb.md.hash = 0;
  return 0;
}

u16 protocol_of_ethernet_frame(ByteView frame) {
  const auto type = checksum::word_at<u16>(&frame[offsetof(ethhdr, h_proto)]);
  if (ntohs(type) >= ETH_P_802_3_MIN) return type;
  // The field is a length. Novell's raw frames then start with 0xffff, all others with LLC.
  const bool raw =
      frame.size() >= ETH_HLEN + 2 && checksum::word_at<u16>(&frame[ETH_HLEN]) == 0xffff;
  return htons(raw ? ETH_P_802_3 : ETH_P_802_2);
}

u32 checksum_from_network_header(const SkbFrame& skb) {
  const u32 end = skb.md.data + skb.md.len;
  return checksum::of(frame_pointer(skb.network_header), end - std::min(end, skb.network_header));
}

}  // namespace xb::runtime
