#pragma once

#include <algorithm>

#include "runtime/inline.hpp"
#include "runtime/maps/map.hpp"

namespace xb::runtime {

constexpr u32 kXdpHeadroom = 256;
// The kernel keeps a struct xdp_frame at the start of the headroom, so programs cannot use this
// much.
constexpr u32 kReservedHeadroom = 40;
constexpr u32 kMaxFragments = 17;
// How far a frame can grow in the kernel, counted from the start of its headroom: a page, less the
// kernel's own bookkeeping at its end.
constexpr u32 kKernelBufferSpace = 3776;

constexpr bool is_valid_metadata_size(u64 size) { return size % 4 == 0 && size <= 255; }

// The broker's mirror of one network namespace; runtime/network/ says what each table holds.
struct Network {
  static constexpr u32 kMaxTables = 10;
  Map tables[kMaxTables];
};

struct Fragment {
  u32 data = 0;
  u32 size = 0;
  u32 capacity = 0;  // How far `size` may grow.
};

// An XDP program's context. Frames lie below 4 GiB, so each u32 address here is a whole pointer
// and the program's loads from `md` need no rewriting.
struct XdpFrame {
  xdp_md md{};
  u32 buffer_start = 0;  // The kernel's data_hard_start.
  u32 data_limit = 0;    // How far `md.data_end` may grow.
  // What follows the linear part. Helpers trim fragments at either end, grow the last, and move
  // those that they empty behind the count; the buffers stay their owner's.
  u32 fragment_count = 0;
  Fragment* fragments = nullptr;
  u32 mtu = 0;                       // Of the ingress interface.
  const Network* network = nullptr;  // Null while the namespace is not mirrored.

  // Gives it a new linear part, with the usual headroom before `data`.
  XB_INLINE void reset(u32 data, u32 data_end, u32 buffer_end) {
    md.data = data;
    md.data_end = data_end;
    md.data_meta = data;
    buffer_start = data - kXdpHeadroom;
    data_limit = std::max(data_end, std::min(buffer_start + kKernelBufferSpace, buffer_end));
  }
};

XB_INLINE u8* frame_pointer(u32 address) {
  return reinterpret_cast<u8*>(static_cast<std::uintptr_t>(address));
}

}  // namespace xb::runtime
