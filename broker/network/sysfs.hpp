#pragma once

#include "broker/network/namespace.hpp"

namespace xb::broker {

// Opens a setting of an interface that netlink does not have. Our own /sys shows only one
// namespace.
Result<Fd> open_in_sysfs(const NetworkNamespace& network, const Interface& details,
                         const std::string& name);

}  // namespace xb::broker
