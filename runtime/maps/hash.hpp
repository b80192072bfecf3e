#pragma once

#include "runtime/maps/hash_slots.hpp"

// Hash maps of every kind. What can fail returns 0 or a negative errno.
namespace xb::runtime::hash {

extern "C" {
// The whole of `lookup`.
u8* xb_hash_find(const Map* map, const void* key, u32 hash, u32 cpu);
int xb_hash_update(const Map* map, const Update* update, u32 hash);
int xb_hash_erase(const Map* map, const void* key, u32 hash);
// The first element at or after `*position`, which moves past it; 0 at the end. Start at 0.
u32 xb_hash_next_element(const Map* map, u32* position);
}

// A program's lookup, which counts as a use in an LRU map. The first tag that matches settles all
// but a few in a hundred.
XB_INLINE u8* lookup(const Map& map, const void* key, u32 cpu = 0) {
  const Table table(map);
  const u32 hash = table.hash_of(key);
  Bucket& bucket = table.bucket(table.home_of(hash));
  const Control control(bucket);
  if (const u32 candidates = control.tagged_for(hash)) {
    const u32 slot = __builtin_ctz(candidates);
    const u32 element = load(bucket.elements[slot]);
    if (element < table.layout.elements && equal_words(table.key(element), key, table.key_size))
        [[likely]] {
      if (table.tracks_use && !control.is_referenced(slot)) [[unlikely]] {
        note_use(table, bucket, slot);
      }
      u8* value = table.cell(element).of(cpu);
      if (value == nullptr) __builtin_unreachable();  // Spares the program its own check.
      return value;
    }
  } else if (!control.overflowed(hash)) [[likely]] {
    return nullptr;
  }
  Scratch scratch;
  return xb_hash_find(&map, scratch.hold(key, table.key_size), hash, cpu);
}

// The commonest update: of a key that the first matching tag finds, with nobody in the way. False
// if it is another, which xb_hash_update then has to do.
XB_INLINE bool try_update(const Table& table, const Update& update, u32 hash) {
  const MapShape& shape = table.map.shape;
  if (is_lru(shape) || is_devmap(shape) || has_special_fields(shape) ||
      update.slice.kind != Slice::one || (update.flags != BPF_ANY && update.flags != BPF_EXIST)) {
    return false;
  }
  const u32 home = table.home_of(hash);
  const u32 candidates = Control(table.bucket(home)).tagged_for(hash);
  if (candidates == 0 || !xb_lock_try(&table.stripe(hash).lock)) return false;

  const u32 slot = __builtin_ctz(candidates);
  Entry old;
  const bool found = try_read_slot(table, home, slot, old) && old &&
                     equal_words(table.key(old.element), update.key, table.key_size) &&
                     is_intact(table, old);
  if (found && is_per_cpu(shape)) {
    store_words(table.cell(old.element).of(update.slice.cpu), update.value, shape.value_size);
  } else if (found) {
    const u32 spare = table.spare(hash);
    fill(table, spare, update.key, hash, [&](Cell cell) XB_INLINE_LAMBDA {
      store_words(cell.first, update.value, stored_value_size(shape));
    });
    swap_in(table, hash, spare, old, table.bucket(home).elements[slot]);
  }
  release_lock(table.stripe(hash).lock);
  return found;
}

// The rest is for clients, whose reads never count as a use and never mix two elements.

int read(const Map& map, const void* key, Slice slice, void* value, u64 flags);
// Reads and erases in one step.
int take(const Map& map, const void* key, Slice slice, void* value, u64 flags);
// The first key if `key` is null or absent.
int next_key(const Map& map, const void* key, void* next);

// Copies up to `room` entries from `position` on, moves it past them, and returns how many. It
// ends at the next entry, or at `end_position` if there is none.
struct Scan {
  u8* keys = nullptr;
  u8* values = nullptr;
  u64 value_step = 0;
  u32 room = 0;
  Slice slice;
  u64 flags = 0;
  bool erase = false;
};
u32 scan(const Map& map, u32& position, const Scan& request);
u32 end_position(const Map& map);

u32 count(const Map& map);

}  // namespace xb::runtime::hash
