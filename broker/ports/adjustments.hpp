#pragma once

#include "broker/ports/receivers.hpp"

namespace xb::broker {

// The settings that we change on a port's interfaces while it is one. Keep them before you apply
// them.
struct Adjustments {
  struct Feature {
    u32 slave = 0;  // Its ifindex, or 0 for the port's own interface.
    std::string name;
    bool operator==(const Feature&) const = default;
    XB_WIRE_FIELDS(slave, name)
  };

  // Adds those that these need, and undoes those of slaves that have left.
  Result<> plan(const InterfaceRef& port, const std::vector<Receiver>& receivers);
  Result<> apply(const InterfaceRef& port) const;
  void undo(const InterfaceRef& port) const;

  std::vector<u32> enabled_settings;  // IPV4_DEVCONF_* that were off.
  std::vector<Feature> disabled_features;
  XB_WIRE_FIELDS(enabled_settings, disabled_features)
};

}  // namespace xb::broker
