#include "runtime/maps/array.hpp"

namespace xb::runtime::array {

void xb_array_write(const Map* map, u32 index, const Update* update) {
  write_values(map->shape, cell_at(*map, index), update->slice, update->value, update->flags);
}

}  // namespace xb::runtime::array
