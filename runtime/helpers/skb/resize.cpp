#include <linux/if_ether.h>
#include <netinet/in.h>

#include <algorithm>
#include <cerrno>

#include "runtime/helpers/checksum.hpp"
#include "runtime/helpers/skb/helpers.hpp"
#include "runtime/helpers/skb/packet.hpp"

namespace xb::runtime {
namespace {

// Four pages, less the kernel's struct skb_shared_info.
constexpr u32 kMaxResizedLength = 4 * kPageSize - 320;
constexpr u32 kAddressesSize = 2 * ETH_ALEN;

struct VlanHeader {
  u16 protocol;
  u16 tag;
};

// Slides the packet within its buffer if an end lacks room. An Ethernet header's worth of bytes
// before it goes along, since a program that starts at the network header may look back.
bool make_room(SkbFrame& skb, u32 before, u32 after) {
  const u64 lowest = u64{skb.buffer_start} + ETH_HLEN + before;
  const u64 rest = u64{skb.md.len} + after;
  if (lowest + rest > skb.buffer_end) return false;
  const u32 shift = std::clamp<u64>(skb.md.data, lowest, skb.buffer_end - rest) - skb.md.data;
  const u32 start = skb.md.data - ETH_HLEN;
  std::memmove(frame_pointer(start + shift), frame_pointer(start), ETH_HLEN + skb.md.len);
  for (u32* address :
       {&skb.md.data, &skb.md.data_end, &skb.md.data_meta, &skb.mac_header, &skb.network_header}) {
    *address += shift;
  }
  return true;
}

void move_head(SkbFrame& skb, i32 delta) {
  skb.md.data += delta;
  skb.md.len -= delta;
  skb.md.data_meta = skb.mac_header = skb.md.data;
}

bool is_vlan(u32 protocol) {
  return protocol == htons(ETH_P_8021Q) || protocol == htons(ETH_P_8021AD);
}

// The outermost tag lives beside the packet, as if the hardware had stripped it.
void set_outer_tag(__sk_buff& md, u32 protocol, u32 tag) {
  md.vlan_present = 1;
  md.vlan_proto = protocol;
  md.vlan_tci = tag;
}

int insert_vlan_header(SkbFrame& skb, VlanHeader header) {
  if (!make_room(skb, sizeof(header), 0)) return -ENOMEM;
  move_head(skb, -i32{sizeof(header)});
  u8* start = frame_pointer(skb.md.data);
  std::memmove(start, start + sizeof(header), kAddressesSize);
  std::memcpy(start + kAddressesSize, &header, sizeof(header));
  skb.md.protocol = header.protocol;
  skb.network_header -= sizeof(header);
  skb.checksum = checksum::of(start + kAddressesSize, sizeof(header), skb.checksum);
  return 0;
}

// Gives the tag, or a negative errno.
int remove_vlan_header(SkbFrame& skb) {
  u8* start = SkbPacket::pull(skb, 0, ETH_HLEN + sizeof(VlanHeader));
  if (start == nullptr) return -ENOMEM;
  const u16 tag = ntohs(checksum::word_at<u16>(start + ETH_HLEN));
  skb.checksum = checksum::subtract(skb.checksum, checksum::word_at<u32>(start + kAddressesSize));
  std::memmove(start + sizeof(VlanHeader), start, kAddressesSize);
  move_head(skb, sizeof(VlanHeader));
  skb.network_header = std::max(skb.network_header, skb.md.data + ETH_HLEN);
  skb.md.protocol = protocol_of_ethernet_frame({frame_pointer(skb.md.data), skb.md.len});
  return tag;
}

}  // namespace

i64 xb_skb_change_head(Execution*, SkbFrame* skb, u32 extra, u64 flags) {
  const bool too_long = u64{skb->md.len} + extra > kMaxResizedLength && skb->md.gso_size == 0;
  if (flags != 0 || too_long || static_cast<i32>(extra) < 0) return -EINVAL;
  if (!make_room(*skb, extra, 0)) return -ENOMEM;
  move_head(*skb, -static_cast<i32>(extra));
  std::memset(frame_pointer(skb->md.data), 0, extra);
  return 0;
}

i64 xb_skb_change_tail(Execution*, SkbFrame* skb, u32 length, u64 flags) {
  __sk_buff& md = skb->md;
  if (flags != 0 || length > kMaxResizedLength || md.data + length < skb->network_header) {
    return -EINVAL;
  }
  if (length > md.len) {
    if (!make_room(*skb, 0, length - md.len)) return -ENOMEM;
    std::memset(frame_pointer(md.data + md.len), 0, length - md.len);
  }
  if (length != md.len) skb->has_checksum = false;
  if (md.gso_size != 0) md.gso_size = md.gso_segs = 0;
  md.len = length;
  md.data_end = md.data + length;
  return 0;
}

i64 xb_skb_vlan_push(Execution*, SkbFrame* skb, u32 protocol, u32 tag) {
  __sk_buff& md = skb->md;
  if (md.vlan_present != 0) {
    const VlanHeader outer{static_cast<u16>(md.vlan_proto), htons(md.vlan_tci)};
    if (const int error = insert_vlan_header(*skb, outer)) return error;
  }
  protocol &= 0xffff;
  set_outer_tag(md, is_vlan(protocol) ? protocol : htons(ETH_P_8021Q), tag & 0xffff);
  return 0;
}

i64 xb_skb_vlan_pop(Execution*, SkbFrame* skb) {
  __sk_buff& md = skb->md;
  if (md.vlan_present != 0) {
    md.vlan_present = md.vlan_proto = md.vlan_tci = 0;
  } else if (is_vlan(md.protocol)) {
    if (const int tag = remove_vlan_header(*skb); tag < 0) return tag;
  }
  // The next tag, if there is one, becomes the outermost.
  const u32 protocol = md.protocol;
  if (!is_vlan(protocol)) return 0;
  const int tag = remove_vlan_header(*skb);
  if (tag < 0) return tag;
  set_outer_tag(md, protocol, tag);
  return 0;
}

}  // namespace xb::runtime
