#pragma once

#include <map>

#include "broker/network/rtnetlink.hpp"
#include "broker/routing/tables.hpp"

namespace xb::broker {

using InterfaceIndexes = std::map<std::string, u32>;

// A family's policy rules; nothing if they are the kernel's defaults.
Result<std::optional<fib::Policy>> read_custom_policy(RouteSocket& socket, u8 address_family,
                                                      const InterfaceIndexes& interfaces);

}  // namespace xb::broker
