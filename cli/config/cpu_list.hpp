#pragma once

#include <string_view>
#include <vector>

#include "base/result.hpp"
#include "base/types.hpp"

namespace xb::cli {

// A list such as "1,4-7", in the order given.
Result<std::vector<u32>> parse_cpu_list(std::string_view list);

// Fails unless every one of the CPUs is online.
Result<> check_cpus_online(const std::vector<u32>& cpus);

}  // namespace xb::cli
