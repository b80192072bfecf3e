#pragma once

#include <cerrno>

#include "runtime/maps/values.hpp"

// Arrays. A per-CPU array is one array for each CPU, so that CPUs share no cache line.
namespace xb::runtime::array {

XB_INLINE u64 cpu_step(const MapShape& shape) {
  return is_per_cpu(shape) ? round_up(shape.max_entries * value_stride(shape), kCacheLine) : 0;
}

XB_INLINE u64 size(const MapShape& shape) {
  return is_per_cpu(shape) ? cpu_step(shape) * shape.cpus : shape.max_entries * value_stride(shape);
}

// For an index in range.
XB_INLINE Cell cell_at(const Map& map, u32 index) {
  return {map.memory + index * value_stride(map.shape), cpu_step(map.shape)};
}

// Null if the index is out of range.
XB_INLINE u8* value_at(const Map& map, u32 index, u32 cpu = 0) {
  if (index >= map.shape.max_entries) return nullptr;
  u8* value = cell_at(map, index).of(cpu);
  if (value == nullptr) __builtin_unreachable();  // Spares the program its own check.
  return value;
}

// The first u32 of a sparse array's element: 0 if it is absent or out of range.
XB_INLINE u32 id_at(const Map& map, u32 index) {
  return index < map.shape.max_entries ? load(*at<u32>(cell_at(map, index).first, 0)) : 0;
}

extern "C" void xb_array_write(const Map* map, u32 index, const Update* update);

XB_INLINE int apply(const Map& map, const Update& update) {
  const MapShape& shape = map.shape;
  const u32 index = read_unaligned<u32>(update.key);
  if ((update.flags & ~u64{BPF_F_LOCK}) > BPF_EXIST) return -EINVAL;
  if (index >= shape.max_entries) return -E2BIG;
  if ((update.flags & BPF_NOEXIST) != 0) return -EEXIST;
  if (!are_update_flags(shape, update.flags)) return -EINVAL;
  if (has_special_fields(shape) || update.slice.kind != Slice::one) {
    Detached detached;
    xb_array_write(&map, index, detached.hold(shape, update));
  } else {
    store_words(cell_at(map, index).of(update.slice.cpu), update.value, stored_value_size(shape));
  }
  return 0;
}

}  // namespace xb::runtime::array
