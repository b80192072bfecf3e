#pragma once

#include "runtime/maps/array.hpp"
#include "runtime/maps/hash.hpp"
#include "runtime/maps/lpm.hpp"
#include "runtime/maps/lru.hpp"

// What a program does to a map with keys. For a map whose shape is a constant, only the code for
// that shape remains. What can fail returns 0 or a negative errno.
namespace xb::runtime {

// The value stays readable for as long as the map, though it may be reused once it is deleted.
XB_INLINE u8* lookup(const Map& map, const void* key, u32 cpu = 0) {
  switch (structure_of(map.shape)) {
    case Structure::array: {
      const u32 index = read_unaligned<u32>(key);
      if (is_sparse_array(map.shape) && array::id_at(map, index) == 0) return nullptr;
      u8* value = array::value_at(map, index, cpu);
      return map.shape.type == BPF_MAP_TYPE_XSKMAP ? value + offsetof(SocketValue, queue) : value;
    }
    case Structure::hash:
      return hash::lookup(map, key, cpu);
    case Structure::lpm:
      return lpm::lookup(map, key);
    default:
      return nullptr;
  }
}

// The general form, which also serves clients.
XB_INLINE int apply(const Map& map, const Update& update) {
  Detached detached;
  switch (structure_of(map.shape)) {
    case Structure::array:
      return array::apply(map, update);
    case Structure::hash: {
      const hash::Table table(map);
      const u32 hash = table.hash_of(update.key);
      if (hash::try_update(table, update, hash)) return 0;
      return hash::xb_hash_update(&map, detached.hold(map.shape, update), hash);
    }
    case Structure::lpm:
      return lpm::xb_lpm_update(&map, detached.hold(map.shape, update));
    default:
      return -EINVAL;
  }
}

// One thread at a time may call it as each CPU.
XB_INLINE int update(const Map& map, const void* key, const void* value, u64 flags = BPF_ANY,
                     u32 cpu = 0) {
  const Update wanted = {key, value, flags, cpu, {Slice::one, cpu}};
  if (is_lru(map.shape)) {
    const hash::Table table(map);
    if (lru::try_insert(table, wanted, table.hash_of(key))) return 0;
  }
  return apply(map, wanted);
}

XB_INLINE int erase(const Map& map, const void* key) {
  Scratch key_copy;
  const void* held = key_copy.hold(key, map.shape.key_size);
  switch (structure_of(map.shape)) {
    case Structure::hash:
      return hash::xb_hash_erase(&map, held, hash::Table(map).hash_of(held));
    case Structure::lpm:
      return lpm::xb_lpm_erase(&map, held);
    default:
      return -EINVAL;
  }
}

// The key of a value in an array or hash map that is not per-CPU. An array's goes in `index`.
XB_INLINE const void* key_of(const Map& map, const u8* value, u32& index) {
  if (structure_of(map.shape) == Structure::hash) {
    return value - u64{words_in(map.shape.key_size)} * kWord;
  }
  index = static_cast<u64>(value - map.memory) / value_stride(map.shape);
  return &index;
}

}  // namespace xb::runtime
