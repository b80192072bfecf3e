#include "runtime/maps/array.hpp"

namespace xb::runtime::array {

int xb_array_update(const Map* map, const Update* update) {
  const u32 index = read_unaligned<u32>(update->key);
  if (const int error = check_update(map->shape, index, update->flags)) return error;
  write_values(map->shape, cell_at(*map, index), update->slice, update->value, update->flags);
  return 0;
}

}  // namespace xb::runtime::array
