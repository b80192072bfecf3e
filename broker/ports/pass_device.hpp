#pragma once

#include "broker/ports/port.hpp"

namespace xb::broker {

// The way into the stack for XDP_PASS: one device of ours in each namespace that has a steered
// port. The dataplane sends a frame on it, and our program on its egress takes that to the port's
// ingress, behind the XDP hook. So the frame meets neither the port's egress hooks nor its MTU.
//
// It is a tap that nobody reads, which goes with its program when its fd closes.
struct PassDevice {
  // Generic XDP runs after the turn. Before Linux 6.6 it would take such a frame for a new one, so
  // the frame returns wrapped in a header that starts with a secret. That is 0 on later kernels.
  static u64 new_return_tag();
  static Result<PassDevice> create(const NetworkNamespace& network, u64 return_tag);

  // Brings it up again if it is down. ENODEV if it has been deleted or moved.
  Result<> check(const NetworkNamespace& network) const;
  // Sets it up for protocol::Bypass, and returns the socket for that. A frame comes back in by the
  // device, where generic XDP redirects it: the one way to any interface that has no hook.
  Result<Fd> open_bypass(const std::shared_ptr<NetworkNamespace>& network) const;
  // At once, whoever else holds its fd.
  void remove() const;

  SharedFd tap;
  u32 index = 0;
  XB_WIRE_FIELDS(tap, index)
};

bool is_about_pass_device(const NetlinkMessage& link);

// What this socket sends on the pass device enters the stack on that port.
Result<Fd> open_stack_socket(const InterfaceRef& port, Steering mode);

}  // namespace xb::broker
