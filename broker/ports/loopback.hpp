#pragma once

#include "broker/network/namespace.hpp"

namespace xb::broker {

// What must be different on `lo` while it is a port. Keep it before you apply it.
struct LoopbackChanges {
  // None for any other interface.
  static Result<LoopbackChanges> plan(const InterfaceRef& interface, const Interface& details);
  Result<> apply(const InterfaceRef& interface) const;
  void undo(const InterfaceRef& interface) const;

  std::vector<u32> enabled_settings;  // IPV4_DEVCONF_* that were off.
  XB_WIRE_FIELDS(enabled_settings)
};

}  // namespace xb::broker
