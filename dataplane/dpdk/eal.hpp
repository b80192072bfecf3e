#pragma once

#include "protocol/supervisor.hpp"

namespace xb::dataplane {

// Starts DPDK's environment. It probes no PCI device but those that the ports name, and it wants
// hugepages only if there are any such.
Result<> start_eal(const protocol::Settings& settings);

// Returns the number by which DPDK knows the device.
Result<u16> probe_device(const protocol::DpdkPortSetting& port);

// Turns a DPDK function's negative errno into a failure.
Result<> dpdk_checked(int returned, const char* what);

}  // namespace xb::dataplane
