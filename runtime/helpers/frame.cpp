#include "runtime/helpers/helpers.hpp"
#include "runtime/helpers/xdp_packet.hpp"

namespace xb::runtime {
namespace {

XB_INLINE i64 lowest_address(const XdpFrame& frame) {
  return i64{frame.buffer_start} + kReservedHeadroom;
}

}  // namespace

i64 xb_xdp_adjust_head(Execution*, XdpFrame* frame, i32 delta) {
  xdp_md& md = frame->md;
  const i64 data = i64{md.data} + delta;
  const i64 metadata = i64{md.data_meta} + delta;
  if (metadata < lowest_address(*frame) || data + ETH_HLEN > md.data_end) [[unlikely]] {
    return -EINVAL;
  }
  if (md.data_meta != md.data) [[unlikely]] {
    std::memmove(frame_pointer(metadata), frame_pointer(md.data_meta), md.data - md.data_meta);
  }
  md.data_meta = metadata;
  md.data = data;
  return 0;
}

i64 xb_xdp_adjust_tail(Execution*, XdpFrame* frame, i32 delta) {
  xdp_md& md = frame->md;
  if (frame->fragment_count != 0) [[unlikely]] {
    const Resized resized =
        xb_fragments_resize(md.data, md.data_end, frame->fragments, frame->fragment_count, delta);
    md.data_end = resized.data_end;
    frame->fragment_count = resized.fragment_count;
    return resized.error;
  }
  const i64 end = i64{md.data_end} + delta;
  if (end > frame->data_limit || end < i64{md.data} + ETH_HLEN) [[unlikely]] {
    return -EINVAL;
  }
  if (delta > 0) std::memset(frame_pointer(md.data_end), 0, delta);
  md.data_end = end;
  return 0;
}

i64 xb_xdp_adjust_meta(Execution*, XdpFrame* frame, i32 delta) {
  const i64 metadata = i64{frame->md.data_meta} + delta;
  if (metadata < lowest_address(*frame) || metadata > frame->md.data) return -EINVAL;
  if (!is_valid_metadata_size(frame->md.data - metadata)) return -EACCES;
  frame->md.data_meta = metadata;
  return 0;
}

u64 xb_xdp_get_buff_len(Execution*, const XdpFrame* frame) { return frame_length(*frame); }

i64 xb_xdp_load_bytes(Execution*, const XdpFrame* frame, u32 offset, void* to, u32 size) {
  return XdpPacket::load(*frame, offset, to, size);
}

i64 xb_xdp_store_bytes(Execution*, const XdpFrame* frame, u32 offset, const void* from, u32 size) {
  return XdpPacket::store(*frame, offset, from, size, 0);
}

}  // namespace xb::runtime
