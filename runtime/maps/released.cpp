#include "runtime/maps/released.hpp"

#include "runtime/maps/hash_table.hpp"
#include "runtime/maps/lpm.hpp"

namespace xb::runtime {

void admit_released_code(const Map& map) {
  if (structure_of(map.shape) == Structure::lpm) lpm::flatten(map);
  if (is_lru(map.shape)) store(hash::Table(map).lru_header().has_released_readers, 1);
}

bool released_code_moves_values(const Map& map) {
  return structure_of(map.shape) == Structure::lpm && lpm::Layout(map.shape, false).suits_direct &&
         !lpm::is_flat(map);
}

}  // namespace xb::runtime
