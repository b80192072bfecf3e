#pragma once

#include <cstring>

#include "runtime/xdp_frame.hpp"

// The bytes of an XDP frame, counted from `md.data` through all its fragments.
namespace xb::runtime {

XB_INLINE u32 linear_length(const XdpFrame& frame) { return frame.md.data_end - frame.md.data; }

XB_INLINE u32 frame_length(const XdpFrame& frame) {
  u32 length = linear_length(frame);
#pragma clang loop unroll(disable) vectorize(disable)
  for (u32 i = 0; i < frame.fragment_count; ++i) length += frame.fragments[i].size;
  return length;
}

// Calls `visit(bytes, count)` for each contiguous piece of a range that lies within the frame.
template <typename Visit>
XB_INLINE void for_each_piece(const XdpFrame& frame, u32 offset, u32 size, Visit visit) {
  Fragment piece{.data = frame.md.data, .size = linear_length(frame)};
  for (u32 next = 0;; piece = frame.fragments[next++]) {
    if (offset < piece.size) {
      const u32 count = size < piece.size - offset ? size : piece.size - offset;
      visit(frame_pointer(piece.data + offset), count);
      size -= count;
      offset = 0;
    } else {
      offset -= piece.size;
    }
    if (size == 0 || next == frame.fragment_count) return;
  }
}

// The range must lie within the frame.
XB_INLINE void copy_from_frame(const XdpFrame& frame, u32 offset, void* to, u32 size) {
  auto* next = static_cast<u8*>(to);
  for_each_piece(frame, offset, size, [&](const u8* bytes, u32 count) {
    std::memmove(next, bytes, count);
    next += count;
  });
}

XB_INLINE void copy_to_frame(const XdpFrame& frame, u32 offset, const void* from, u32 size) {
  const auto* next = static_cast<const u8*>(from);
  for_each_piece(frame, offset, size, [&](u8* bytes, u32 count) {
    std::memmove(bytes, next, count);
    next += count;
  });
}

}  // namespace xb::runtime
