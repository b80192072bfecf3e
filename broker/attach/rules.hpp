#pragma once

#include <linux/if_link.h>

#include "base/result.hpp"
#include "base/wire.hpp"
#include "broker/network/interface.hpp"

// The kernel's rules for changing an interface's XDP program. A refusal's `why` is the kernel's
// extended ACK text.
namespace xb::broker {

// What the client asked for and reads back. Both generic and native mean our dataplane.
enum class XdpMode : u8 {
  native = XDP_ATTACHED_DRV,
  generic = XDP_ATTACHED_SKB,
  offload = XDP_ATTACHED_HW,
};

// As `ip` spells it.
const char* name_of(XdpMode mode);

// What an interface runs.
struct XdpState {
  XdpMode mode = XdpMode::native;
  u32 program_id = 0;
  u32 link_id = 0;  // 0 if netlink attached it.
  XB_WIRE_FIELDS(mode, program_id, link_id)
};

struct XdpChange {
  u32 flags = 0;       // XDP_FLAGS_*
  u32 program_id = 0;  // 0 detaches.
  u32 expected_attach_type = 0;
  u32 expected_program_id = 0;  // With XDP_FLAGS_REPLACE; 0 expects none.
  bool by_link = false;
};

XdpMode mode_for(const Interface& interface, u32 flags);

Result<> check_change(const Interface& interface, const std::optional<XdpState>& current,
                      const XdpChange& change);

}  // namespace xb::broker
