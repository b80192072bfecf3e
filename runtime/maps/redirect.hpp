#pragma once

#include "runtime/maps/array.hpp"
#include "runtime/maps/hash.hpp"

// Reads devmaps, cpumaps and xskmaps.
namespace xb::runtime {

struct RedirectEntry {
  u32 target = 0;  // An ifindex, or a cpumap's queue size. 0 if the entry is absent.
  u32 program_id = 0;
  u32 network = 0;  // The id of the namespace that an ifindex belongs to.
};

XB_INLINE RedirectEntry redirect_entry_at(const MapShape& shape, const u8* value) {
  constexpr u32 kMaxTries = 1000;  // A writer is between two adjacent stores.
  const auto* words = reinterpret_cast<const u64*>(value);
  for (u32 tries = 0; value != nullptr && tries < kMaxTries; ++tries) {
    const u64 first = load(words[0]);
    const RedirectEntry entry = {static_cast<u32>(first), static_cast<u32>(first >> 32)};
    if (entry.target == 0 || !is_devmap(shape)) return entry;
    const u64 second = load(words[1]);
    if (static_cast<u32>(second) == entry.target) [[likely]] {
      return {entry.target, entry.program_id, static_cast<u32>(second >> 32)};
    }
  }
  return {};
}

XB_INLINE RedirectEntry find_redirect_entry(const Map& map, u32 key) {
  if (map.shape.type != BPF_MAP_TYPE_DEVMAP_HASH) {
    return redirect_entry_at(map.shape, array::value_at(map, key));
  }
  const RedirectEntry in_front = redirect_entry_at(map.shape, hash::Table(map).front(&key));
  if (in_front.target != 0) [[likely]] {
    return in_front;
  }
  return redirect_entry_at(map.shape, hash::lookup(map, &key));
}

// Calls `visit(RedirectEntry)` for each entry of a devmap of either kind.
template <typename Visit>
void for_each_device(const Map& map, Visit visit) {
  const auto visit_present = [&](const u8* value) {
    const RedirectEntry entry = redirect_entry_at(map.shape, value);
    if (entry.target != 0) visit(entry);
  };
  if (map.shape.type == BPF_MAP_TYPE_DEVMAP_HASH) {
    u32 position = 0;
    while (const u32 element = hash::xb_hash_next_element(&map, &position)) {
      visit_present(hash::Table(map).cell(element).first);
    }
    return;
  }
  for (u32 index = 0; index < map.shape.max_entries; ++index) {
    visit_present(array::value_at(map, index));
  }
}

}  // namespace xb::runtime
