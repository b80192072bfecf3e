#pragma once

#include <string_view>

namespace xb::runtime {

// The address of one of the helpers in helpers.hpp, or null.
void* find_network_symbol(std::string_view name);

}  // namespace xb::runtime
