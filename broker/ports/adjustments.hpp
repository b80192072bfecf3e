#pragma once

#include "broker/ports/receivers.hpp"

namespace xb::broker {

// The settings that we change on a port's interfaces while it is one. Keep them before you apply
// them.
struct Adjustments {
  // One of ethtool that we turn off, or a file in sysfs that we raise from 0.
  struct Feature {
    u32 slave = 0;  // Its ifindex, or 0 for the port's own interface.
    std::string name;
    bool operator==(const Feature&) const = default;
    XB_WIRE_FIELDS(slave, name)
  };

  // Adds those that these need, and undoes those of slaves that have left.
  Result<> plan(const InterfaceRef& port, const std::vector<Receiver>& receivers);
  // For an interface whose sockets poll busily.
  void plan_busy_polling(const InterfaceRef& port, const Interface& receiver);
  Result<> apply(const InterfaceRef& port) const;
  void undo(const InterfaceRef& port) const;

  std::vector<u32> enabled_settings;  // IPV4_DEVCONF_* that were off.
  std::vector<Feature> features;
  XB_WIRE_FIELDS(enabled_settings, features)
};

}  // namespace xb::broker
