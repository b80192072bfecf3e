#pragma once

#include <string>

#include "base/result.hpp"
#include "base/types.hpp"

namespace xb::broker {

// The bytes that this process can still take before the host, or one of its cgroups, runs out.
// `root` is where /proc and /sys are.
Result<u64> free_memory(const std::string& root = "");

}  // namespace xb::broker
