#pragma once

#include "broker/ports/port.hpp"

namespace xb::broker {

// The way back for XDP_PASS. The dataplane sends the frame on its own interface with this mark, and
// our program on the egress turns it around to the ingress, behind the XDP hook.
constexpr u32 kToStackMark = 0x78627061;

struct StackHook {
  // By a tcx link, or before Linux 6.6 by a filter on a clsact qdisc.
  static Result<StackHook> install(const InterfaceRef& interface, const Interface& details,
                                   Steering mode);
  void remove(const InterfaceRef& interface) const;

  SharedFd link;
  bool has_filter = false;
  bool made_qdisc = false;
  // Generic XDP runs after the turn. Without tcx it would take such a frame for a new one, so the
  // frame returns wrapped in a header that starts with this secret. 0 if frames are not wrapped.
  u64 return_tag = 0;
  std::vector<u32> enabled_settings;  // IPV4_DEVCONF_* that were off.
  XB_WIRE_FIELDS(link, has_filter, made_qdisc, return_tag, enabled_settings)
};

}  // namespace xb::broker
