#pragma once

#include <string_view>

namespace xb::runtime {

// The address of a function that the inlined map operations call, or null.
void* find_map_symbol(std::string_view name);

}  // namespace xb::runtime
