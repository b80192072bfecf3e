#include "dataplane/frames/scratch.hpp"

namespace xb::dataplane {
namespace {

// Programs may have grown the frame at both ends.
constexpr u32 kCopySpace = kMaxFrameSize + 2 * kPageSize;

}  // namespace

Result<Scratch> Scratch::create(u32 capacity) {
  Scratch scratch;
  scratch.memory_ = TRY(LowMemory::anonymous(capacity * kCopySpace));
  scratch.packets_ = std::make_unique<Packet[]>(capacity);
  scratch.capacity_ = capacity;
  return scratch;
}

Packet& Scratch::copy(const Packet& original) {
  const u32 start = memory_.address() + used_ * kCopySpace;
  const u32 data = start + runtime::kXdpHeadroom;
  Packet& packet = packets_[used_++];
  packet.frame = original.frame;
  packet.frame.fragments = packet.fragments;
  packet.reset(data, original.size(), start + kCopySpace, nullptr);
  packet.partial_checksum = original.partial_checksum;
  packet.vlan_tag = original.vlan_tag;
  original.copy_out(0, packet.linear_part());

  const xdp_md& md = original.frame.md;
  const u32 metadata_size = std::min(md.data - md.data_meta, runtime::kXdpHeadroom);
  packet.frame.md.data_meta = data - metadata_size;
  std::memcpy(runtime::frame_pointer(packet.frame.md.data_meta),
              runtime::frame_pointer(md.data - metadata_size), metadata_size);
  return packet;
}

}  // namespace xb::dataplane
