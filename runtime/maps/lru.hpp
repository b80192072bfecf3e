#pragma once

#include "runtime/maps/hash_slots.hpp"

// Changes LRU maps. As in the kernel, the CPUs share one set of lists, but each takes a batch of
// elements at a time and keeps its new entries to itself until it needs the next. With
// BPF_F_NO_COMMON_LRU each CPU has its own lists and a fixed share of the elements.
//
// An entry leaves the table and the lists in two steps, in either order, and its element goes to
// whoever takes it off the lists.
namespace xb::runtime::lru {

XB_INLINE bool has_common_lists(const MapShape& shape) {
  return (shape.flags & BPF_F_NO_COMMON_LRU) == 0;
}

// Both return 0 or a negative errno.
int update(const hash::Table& table, const Update& update, u32 hash);
// Calls `use` on the key's entry, which cannot change meanwhile, and then erases it if asked to.
int with_entry(const hash::Table& table, const void* key, u32 hash, bool erase,
               void (*use)(const void* context, const hash::Entry& entry), const void* context);

// The lowest slot that may be taken, or kLruLockSlot.
XB_INLINE u32 vacant_slot(const hash::Control& control) {
  return __builtin_ctz(control.vacant() | 1U << hash::kLruLockSlot);
}

// Makes the CPU's next vacant element a pending entry, all but for its slot.
XB_INLINE u32 prepare(const hash::Table& table, const Update& update, u32 hash, u32 position) {
  Cpu& state = table.lru_cpu(update.caller_cpu);
  const u32 element = table.checked(load(state.next_vacant));
  Node& node = table.lru_node(element);
  store(state.next_vacant, load(node.newer));
  hash::fill(table, element, update.key, hash, [&](Cell cell) XB_INLINE_LAMBDA {
    if (!is_plain(table.map.shape)) return;
    store_words(cell.first, update.value, table.map.shape.value_size);
  });
  store(node.position, position);
  store(node.used, 0);
  store(node.cpu, update.caller_cpu);
  store(node.place, kPending);
  return element;
}

// For the holder of the bucket's lock.
XB_INLINE void occupy(hash::Bucket& bucket, u32 slot, u32 element, u32 hash) {
  store(bucket.elements[slot], element);
  if ((load(bucket.referenced) >> slot & 1) != 0) [[unlikely]] {
    clear_reference(bucket, slot);
  }
  store(bucket.tags[slot], hash::tag_of(hash));
}

// Whether the key is in its home bucket, or may be in a later one. Sure only under the lock.
XB_INLINE bool may_hold(const hash::Table& table, const hash::Bucket& home, const void* key,
                        u32 hash) {
  const hash::Control control(home);
  for (u32 slots = control.tagged_for(hash); slots != 0; slots &= slots - 1) {
    const u32 element = table.checked(load(home.elements[__builtin_ctz(slots)]));
    if (equal_words(table.key(element), key, table.key_size)) return true;
  }
  return control.overflowed(hash);
}

// The commonest insertion, with one atomic instruction: of a new key in its home bucket, by a
// program, which alone runs as its CPU. False if `update` has to do it.
XB_INLINE bool try_insert(const hash::Table& table, const Update& update, u32 hash) {
  const MapShape& shape = table.map.shape;
  if (!is_lru(shape) || !is_plain(shape) || !has_common_lists(shape) ||
      update.flags > BPF_NOEXIST) {
    return false;
  }
  const u32 home = table.home_of(hash);
  hash::Bucket& bucket = table.bucket(home);
  u32& lock = bucket.elements[hash::kLruLockSlot];
  Cpu& state = table.lru_cpu(update.caller_cpu);
  // The value may have to come from memory, and would wait for the atomic instruction.
  Scratch value;
  Update copied = update;
  copied.value = value.hold(update.value, shape.value_size);
  if (may_hold(table, bucket, update.key, hash) || load(state.inserting) != 0 ||
      !xb_lock_try_signed(&lock, &state.inserting))
    return false;
  const u32 slot = vacant_slot(hash::Control(bucket));
  const bool is_simple = load(state.lock) == 0 && load(table.lru_header().is_damaged) == 0 &&
                         load(state.next_vacant) != 0 && slot != hash::kLruLockSlot &&
                         !may_hold(table, bucket, update.key, hash);
  if (is_simple) [[likely]] {
    const u32 element = prepare(table, copied, hash, home * hash::kSlots + slot);
    occupy(bucket, slot, element, hash);
  }
  release_lock(lock);
  release_lock(state.inserting);
  return is_simple;
}

}  // namespace xb::runtime::lru
