#pragma once

#include "broker/map_types/row.hpp"

namespace xb::broker {

std::span<const MapTypeRow> map_types();

// Null if the kernel has no such type either.
const MapTypeRow* find_map_type(u32 number);

}  // namespace xb::broker
