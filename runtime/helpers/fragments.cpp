#include "runtime/helpers/fragments.hpp"

#include <algorithm>
#include <cerrno>

#include "runtime/helpers/frame_access.hpp"
#include "runtime/helpers/helpers.hpp"

namespace xb::runtime {
namespace {

int check_frame_range(const XdpFrame& frame, u32 offset, u32 size) {
  if (offset > kMaxFrameAccess || size > kMaxFrameAccess) return -EFAULT;
  return offset + size > frame_length(frame) ? -EINVAL : 0;
}

int grow_fragment(Fragment& last, u32 extra) {
  if (extra > last.capacity - last.size) return -EINVAL;
  std::memset(frame_pointer(last.data + last.size), 0, extra);
  last.size += extra;
  return 0;
}

int shrink_fragmented(XdpFrame& frame, i64 excess) {
  if (excess > i64{frame_length(frame)} - ETH_HLEN) return -EINVAL;
  while (excess > 0 && frame.fragment_count > 0) {
    Fragment& last = frame.fragments[frame.fragment_count - 1];
    if (last.size > excess) {
      last.size -= excess;
      return 0;
    }
    excess -= last.size;
    --frame.fragment_count;
  }
  frame.md.data_end -= excess;
  return 0;
}

void move_toward_head(xdp_md& md, u32 distance) {
  std::memmove(frame_pointer(md.data_meta - distance), frame_pointer(md.data_meta),
               md.data_end - md.data_meta);
  md.data_meta -= distance;
  md.data -= distance;
  md.data_end -= distance;
}

void pull_from_first_fragment(XdpFrame& frame, u32 size) {
  Fragment& first = *frame.fragments;
  std::memcpy(frame_pointer(frame.md.data_end), frame_pointer(first.data), size);
  frame.md.data_end += size;
  first = {first.data + size, first.size - size, first.capacity - size};
  if (first.size > 0) return;
  // The spent fragment goes behind the others, where a shrunken tail leaves its own.
  std::rotate(frame.fragments, frame.fragments + 1, frame.fragments + frame.fragment_count);
  --frame.fragment_count;
}

}  // namespace

Resized xb_fragments_resize(u32 data, u32 data_end, Fragment* fragments, u32 count, i32 delta) {
  XdpFrame frame{
      .md = {.data = data, .data_end = data_end}, .fragment_count = count, .fragments = fragments};
  const int error = delta < 0 ? shrink_fragmented(frame, -i64{delta})
                              : grow_fragment(fragments[count - 1], delta);
  return {error, frame.md.data_end, frame.fragment_count};
}

i64 xb_fragments_load(XdpFrame frame, u32 offset, void* to, u32 size) {
  if (const int error = check_frame_range(frame, offset, size)) return error;
  copy_from_frame(frame, offset, to, size);
  return 0;
}

i64 xb_fragments_store(XdpFrame frame, u32 offset, const void* from, u32 size) {
  if (const int error = check_frame_range(frame, offset, size)) return error;
  copy_to_frame(frame, offset, from, size);
  return 0;
}

void* xb_fragments_slice(XdpFrame frame, u32 offset, void* buffer, u32 size) {
  if (u64{offset} + size > frame_length(frame)) return nullptr;
  u8* whole = nullptr;
  for_each_piece(frame, offset, size, [&](u8* bytes, u32 count) {
    if (count == size) whole = bytes;
  });
  if (whole != nullptr && check_frame_range(frame, offset, size) == 0) return whole;
  if (buffer != nullptr) copy_from_frame(frame, offset, buffer, size);
  return buffer;
}

i64 xb_xdp_pull_data(Execution*, XdpFrame* frame, u32 length) {
  if (length <= linear_length(*frame)) return 0;
  if (length > frame_length(*frame)) return -EINVAL;
  const i64 lacking_tailroom = i64{frame->md.data} + length - frame->data_limit;
  const i64 headroom = i64{frame->md.data_meta} - frame->buffer_start - kReservedHeadroom;
  if (lacking_tailroom > headroom) return -EINVAL;
  if (lacking_tailroom > 0) move_toward_head(frame->md, lacking_tailroom);
  while (const u32 missing = length - linear_length(*frame)) {
    pull_from_first_fragment(*frame, std::min(missing, frame->fragments->size));
  }
  return 0;
}

}  // namespace xb::runtime
