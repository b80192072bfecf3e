#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/result.hpp"
#include "base/types.hpp"

namespace xb {

// Empty if `path` is no symbolic link that we may read.
std::string link_target(const std::string& path);

// The processes, threads or fds that a directory of procfs lists.
Result<std::vector<int>> numbered_entries(const std::string& directory);

// In clock ticks since boot. With its pid it names a process for good.
Result<u64> start_time_of(int process);
Result<int> parent_of(int process);
bool is_alone_in_mount_namespace(int process);

// A number in /proc/meminfo, such as "MemAvailable". Sizes are in KiB.
Result<u64> read_meminfo(std::string_view field);

}  // namespace xb
