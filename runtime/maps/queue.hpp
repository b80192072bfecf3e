#pragma once

#include "runtime/maps/map.hpp"

// Queues and stacks. Each returns 0 or a negative errno.
namespace xb::runtime::queue {

u64 size(const MapShape& shape);

extern "C" {
int xb_queue_push(const Map* map, const void* value, u64 flags);
// Pops or peeks. Zeroes `value` if there is none.
int xb_queue_get(const Map* map, void* value, bool pop);
}

}  // namespace xb::runtime::queue
