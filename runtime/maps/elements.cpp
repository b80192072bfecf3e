#include "runtime/maps/elements.hpp"

#include "runtime/maps/access.hpp"

namespace xb::runtime {
namespace {

int read_array_element(const Map& map, u32 index, void* value, Slice slice, u64 flags) {
  if (index >= map.shape.max_entries) return -ENOENT;
  read_values(map.shape, array::cell_at(map, index), slice, value, flags);
  return is_sparse_array(map.shape) && read_unaligned<u32>(value) == 0 ? -ENOENT : 0;
}

int next_array_index(const Map& map, const void* key, void* next) {
  const u32 index = key != nullptr ? read_unaligned<u32>(key) : map.shape.max_entries;
  const u32 following = index < map.shape.max_entries ? index + 1 : 0;
  if (following == map.shape.max_entries) return -ENOENT;
  std::memcpy(next, &following, sizeof(following));
  return 0;
}

}  // namespace

int read_element(const Map& map, const void* key, void* value, Slice slice, u64 flags) {
  switch (structure_of(map.shape)) {
    case Structure::array:
      return read_array_element(map, read_unaligned<u32>(key), value, slice, flags);
    case Structure::hash:
      return hash::read(map, key, slice, value, flags);
    case Structure::lpm:
      return lpm::read(map, key, value);
    default:
      return -EINVAL;
  }
}

int write_element(const Map& map, const Update& update) { return apply(map, update); }

int erase_element(const Map& map, const void* key) {
  if (map.shape.key_size == 0) return -EINVAL;  // Its key is null, which not even memcpy may get.
  if (!is_sparse_array(map.shape)) return erase(map, key);
  u8* value = array::value_at(map, read_unaligned<u32>(key));
  if (value == nullptr) return -E2BIG;
  return __atomic_exchange_n(at<u64>(value, 0), 0, __ATOMIC_SEQ_CST) != 0 ? 0 : -ENOENT;
}

int next_key(const Map& map, const void* key, void* next) {
  switch (structure_of(map.shape)) {
    case Structure::array:
      return next_array_index(map, key, next);
    case Structure::hash:
      return hash::next_key(map, key, next);
    case Structure::lpm:
      return lpm::next_key(map, key, next);
    default:
      return -EINVAL;
  }
}

void end_all_timers(const Map& map) {
  if (map.shape.timer_offset == kNoField) return;
  if (structure_of(map.shape) == Structure::array) {
    for (u32 index = 0; index < map.shape.max_entries; ++index) {
      end_timer(map.shape, array::value_at(map, index));
    }
    return;
  }
  u32 position = 0;
  while (const u32 element = hash::xb_hash_next_element(&map, &position)) {
    end_timer(map.shape, hash::Table(map).cell(element).first);
  }
}

}  // namespace xb::runtime
