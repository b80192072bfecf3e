#pragma once

#include <string>

#include "base/result.hpp"
#include "runtime/maps/map.hpp"

struct btf;

namespace xb::broker {

// Every element, as the kernel prints a pinned map. Keys are left out if their type id is 0.
Result<std::string> print_elements(const runtime::Map& map, const ::btf* types, u32 key_type_id,
                                   u32 value_type_id);

}  // namespace xb::broker
