// The map helpers, as programs call them.

#include "runtime/execution.hpp"
#include "runtime/maps/access.hpp"
#include "runtime/maps/bloom.hpp"
#include "runtime/maps/lock.hpp"
#include "runtime/maps/queue.hpp"

namespace xb::runtime {
namespace {

XB_INLINE const Map* lookup_inner_map(const Execution& execution, const Map& map, const void* key) {
  const u8* value = lookup(map, key);
  if (value == nullptr) return nullptr;
  return execution.objects->find_map(load(*reinterpret_cast<const u32*>(value)));
}

XB_INLINE i64 get_from_queue(const Map& map, void* value, bool pop) {
  Scratch scratch;
  if (map.shape.value_size > sizeof(scratch)) return queue::xb_queue_get(&map, value, pop);
  const int error = queue::xb_queue_get(&map, scratch.words, pop);
  std::memcpy(value, scratch.words, map.shape.value_size);
  return error;
}

XB_INLINE u64 as_argument(const void* pointer) { return reinterpret_cast<std::uintptr_t>(pointer); }

}  // namespace

extern "C" {

const void* xb_map_lookup_elem(Execution* execution, MapArgument map, const void* key) {
  if (holds_maps(map->shape)) return lookup_inner_map(*execution, *map, key);
  return lookup(*map, key, execution->cpu);
}

const void* xb_map_lookup_percpu_elem(Execution* /*execution*/, MapArgument map, const void* key,
                                      u32 cpu) {
  return cpu < map->shape.cpus ? lookup(*map, key, cpu) : nullptr;
}

i64 xb_map_update_elem(Execution* execution, MapArgument map, const void* key, const void* value,
                       u64 flags) {
  return update(*map, key, value, flags, execution->cpu);
}

i64 xb_map_delete_elem(Execution* /*execution*/, MapArgument map, const void* key) {
  return erase(*map, key);
}

i64 xb_map_push_elem(Execution* /*execution*/, MapArgument map, const void* value, u64 flags) {
  if (map->shape.type == BPF_MAP_TYPE_BLOOM_FILTER) return bloom::push(*map, value, flags);
  Scratch scratch;
  return queue::xb_queue_push(map, scratch.hold(value, map->shape.value_size), flags);
}

i64 xb_map_pop_elem(Execution* /*execution*/, MapArgument map, void* value) {
  return get_from_queue(*map, value, true);
}

i64 xb_map_peek_elem(Execution* /*execution*/, MapArgument map, void* value) {
  if (map->shape.type == BPF_MAP_TYPE_BLOOM_FILTER) return bloom::peek(*map, value);
  return get_from_queue(*map, value, false);
}

i64 xb_spin_lock(Execution* /*execution*/, u32* lock) {
  xb_lock_acquire(lock);
  return 0;
}

i64 xb_spin_unlock(Execution* /*execution*/, u32* lock) {
  release_lock(*lock);
  return 0;
}

i64 xb_for_each_map_elem(Execution* execution, MapArgument map, Function callback, void* context,
                         u64 flags) {
  if (flags != 0) return -EINVAL;
  i64 visited = 0;
  const auto goes_on = [&](const void* key, Cell cell) {
    ++visited;
    return callback(execution, as_argument(map), as_argument(key),
                    as_argument(cell.of(execution->cpu)), as_argument(context), 0) == 0;
  };
  if (structure_of(map->shape) == Structure::array) {
    for (u32 index = 0; index < map->shape.max_entries; ++index) {
      u32 key = index;  // The callback may write to it.
      if (!goes_on(&key, array::cell_at(*map, index))) break;
    }
    return visited;
  }
  const hash::Table table(*map);
  u32 position = 0;
  while (const u32 element = hash::xb_hash_next_element(map, &position)) {
    if (!goes_on(table.key(element), table.cell(element))) break;
  }
  return visited;
}

}  // extern "C"

}  // namespace xb::runtime
