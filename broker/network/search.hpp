#pragma once

#include <span>

#include "broker/network/namespace.hpp"

namespace xb::broker {

// Looks in our own namespace, and then in each that a process other than `ignored_processes`, or a
// mount, holds. It is slow. ENODEV if there is no such interface. Its namespace is not watched.
Result<InterfaceRef> search_for_interface(std::span<const pid_t> ignored_processes,
                                          const FindInterface& find);

}  // namespace xb::broker
