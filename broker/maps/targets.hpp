#pragma once

#include "broker/bpf/request.hpp"
#include "broker/maps/references.hpp"

namespace xb::broker {

class Map;

// Stores a client's value, with its fds and ifindex, in a map that holds references. Whatever it
// names is in the dataplane first. Returns what the element named before.
Result<ElementTarget> store_target(const Request& request, Map& map, ByteView key, ByteView value,
                                   u64 flags);
Result<ElementTarget> erase_target(Map& map, ByteView key);

}  // namespace xb::broker
