#pragma once

#include "runtime/maps/values.hpp"

// What a client does to the elements of a map with keys, and never inlined. Each returns 0 or a
// negative errno.
namespace xb::runtime {

// With BPF_F_LOCK in `flags`, under the value's spin lock. It is no use of an LRU map's entry.
int read_element(const Map& map, const void* key, void* value, Slice slice = {}, u64 flags = 0);
int write_element(const Map& map, const Update& update);
// Also empties a sparse array's element.
int erase_element(const Map& map, const void* key);
// The first key if `key` is null or absent. Every index of an array is a key.
int next_key(const Map& map, const void* key, void* next);

void end_all_timers(const Map& map);

}  // namespace xb::runtime
