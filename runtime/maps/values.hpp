#pragma once

#include "runtime/maps/kinds.hpp"
#include "runtime/maps/shared.hpp"

// Copies values into and out of a map. Copies skip a value's spin lock; a write also ends its
// timer.
namespace xb::runtime {

// Where an element's values are: CPU 0's, and the distance to the next CPU's.
struct Cell {
  u8* first = nullptr;
  u64 cpu_step = 0;

  [[nodiscard]] XB_INLINE u8* of(u32 cpu) const { return first + cpu * cpu_step; }
};

// Which of a per-CPU element's values a buffer stands for. Other maps have only one.
struct Slice {
  enum Kind : u32 {
    one,   // That of `cpu`.
    each,  // Every CPU's in turn, at `value_stride`.
    all,   // One value for every CPU; only for writing.
  };
  Kind kind = one;
  u32 cpu = 0;
};

// One update of an element.
struct Update {
  const void* key = nullptr;
  const void* value = nullptr;
  u64 flags = BPF_ANY;
  u32 caller_cpu = 0;  // An LRU map keeps lists for each.
  Slice slice;
};

// Scratch room for a whole update.
struct Detached {
  Scratch key;
  Scratch value;
  Update copy;

  XB_INLINE const Update* hold(const MapShape& shape, const Update& update) {
    const bool is_one = update.slice.kind == Slice::one;
    copy = {key.hold(update.key, shape.key_size),
            is_one ? value.hold(update.value, stored_value_size(shape)) : update.value,
            update.flags, update.caller_cpu, update.slice};
    return &copy;
  }
};

XB_INLINE bool has_special_fields(const MapShape& shape) {
  return shape.spin_lock_offset != kNoField || shape.timer_offset != kNoField;
}

// Whether an element has one value, all of it ordinary bytes.
XB_INLINE bool is_plain(const MapShape& shape) {
  return !is_per_cpu(shape) && !has_special_fields(shape);
}

// Whether `flags` are BPF_ANY, BPF_NOEXIST or BPF_EXIST, with BPF_F_LOCK only for a spin lock.
XB_INLINE bool are_update_flags(const MapShape& shape, u64 flags) {
  const u64 lock = shape.spin_lock_offset != kNoField ? BPF_F_LOCK : 0;
  return (flags & ~lock) <= BPF_EXIST;
}

// With BPF_F_LOCK in `flags`, they hold the value's spin lock meanwhile.
void write_values(const MapShape& shape, Cell cell, Slice slice, const void* bytes, u64 flags);
void read_values(const MapShape& shape, Cell cell, Slice slice, void* bytes, u64 flags);

// For a new element: the CPUs outside the slice get zeros.
void initialise_values(const MapShape& shape, Cell cell, Slice slice, const void* bytes);

// A timer whose field is zero never fires.
XB_INLINE void end_timer(const MapShape& shape, u8* value) {
  if (shape.timer_offset == kNoField) return;
  u64* words = at<u64>(value, shape.timer_offset);
  store(words[0], 0);
  store(words[1], 0);
}

}  // namespace xb::runtime
