#pragma once

#include <linux/if_ether.h>

#include "runtime/xdp_frame.hpp"

// What the frame helpers do once a request reaches past the linear part. It stays out of line, and
// takes and gives values, so that a program's context need not live in memory for its sake.
namespace xb::runtime {

// Offsets and sizes above this give EFAULT.
constexpr u32 kMaxFrameAccess = 0xffff;

struct Resized {
  i32 error;
  u32 data_end;
  u32 fragment_count;
};

extern "C" {
Resized xb_fragments_resize(u32 data, u32 data_end, Fragment* fragments, u32 count, i32 delta);
i64 xb_fragments_load(XdpFrame frame, u32 offset, void* to, u32 size);
i64 xb_fragments_store(XdpFrame frame, u32 offset, const void* from, u32 size);
void* xb_fragments_slice(XdpFrame frame, u32 offset, void* buffer, u32 size);
}

}  // namespace xb::runtime
