#pragma once

#include <cerrno>

#include "runtime/helpers/fragments.hpp"
#include "runtime/helpers/frame_access.hpp"

namespace xb::runtime {

// Checked access to an XDP frame, for the load and store helpers and for dynptrs.
struct XdpPacket {
  using Frame = XdpFrame;

  XB_INLINE static bool is_linear(const Frame& frame, u32 offset, u32 size) {
    return offset <= kMaxFrameAccess && size <= kMaxFrameAccess &&
           offset + size <= linear_length(frame);
  }

  XB_INLINE static void* slice(const Frame& frame, u32 offset, void* buffer, u32 size) {
    if (is_linear(frame, offset, size)) return frame_pointer(frame.md.data) + offset;
    return xb_fragments_slice(frame, offset, buffer, size);
  }

  XB_INLINE static i64 load(const Frame& frame, u32 offset, void* to, u32 size) {
    if (!is_linear(frame, offset, size)) [[unlikely]] {
      return load_fragmented(frame, offset, to, size);
    }
    std::memmove(to, frame_pointer(frame.md.data) + offset, size);
    return 0;
  }

  XB_INLINE static i64 store(const Frame& frame, u32 offset, const void* from, u32 size,
                             u64 flags) {
    if (flags != 0) return -EINVAL;
    if (!is_linear(frame, offset, size)) [[unlikely]] {
      return store_fragmented(frame, offset, from, size);
    }
    std::memmove(frame_pointer(frame.md.data) + offset, from, size);
    return 0;
  }

 private:
  // A header of a known size goes through a copy. The address of the program's own buffer then
  // never escapes, and the buffer can stay in registers.
  static constexpr u32 kMaxCopied = 128;

  XB_INLINE static i64 load_fragmented(const Frame& frame, u32 offset, void* to, u32 size) {
    if (size > kMaxCopied) return xb_fragments_load(frame, offset, to, size);
    u8 copy[kMaxCopied];
    const i64 error = xb_fragments_load(frame, offset, copy, size);
    if (error == 0) std::memcpy(to, copy, size);
    return error;
  }

  XB_INLINE static i64 store_fragmented(const Frame& frame, u32 offset, const void* from,
                                        u32 size) {
    if (size > kMaxCopied) return xb_fragments_store(frame, offset, from, size);
    u8 copy[kMaxCopied];
    std::memcpy(copy, from, size);
    return xb_fragments_store(frame, offset, copy, size);
  }
};

}  // namespace xb::runtime
