#pragma once

#include "runtime/maps/hash_table.hpp"
#include "runtime/maps/lock.hpp"

// Finds, fills and empties a hash map's slots.
namespace xb::runtime::hash {

// Each retry needs another write to the same slot within nanoseconds: only garbage gets this far.
constexpr u32 kMaxSlotRetries = 1U << 16;

// A slot, with what it held when it was seen. A position counts slots from the table's start.
struct Entry {
  u32 position = 0;
  u32 element = 0;  // 0 if there is no entry.
  u32 version = 0;

  explicit operator bool() const { return element != 0; }
};

XB_INLINE Bucket& bucket_at(const Table& table, u32 position) {
  return table.bucket(position / kSlots < table.layout.buckets ? position / kSlots : 0);
}

// Neither takes a lock. `find` never misses a key that stays present.
Entry find(const Table& table, const void* key, u32 hash);
Entry first_entry_from(const Table& table, u32 position);

// Whether all that was read of the element since it was found belongs together.
XB_INLINE bool is_intact(const Table& table, const Entry& entry) {
  return load(table.record(entry.element).version) == entry.version;
}

u32 entry_count(const Table& table);

// The sole right to change the keys of one stripe. It first finishes or undoes whatever a killed
// holder left. Each change becomes visible by one store.
class Writer {
 public:
  Writer(const Table& table, u32 hash);

  [[nodiscard]] bool taken_over() const { return lock_.taken_over(); }

  // No entry if the table is full.
  Entry insert(const Update& update, u32 hash);
  Entry replace(const Entry& old, const Update& update, u32 hash);
  void remove(const Entry& entry);

 private:
  void recover();
  [[nodiscard]] u32 spare() const;
  void fill(u32 element, const Update& update, u32 hash);

  const Table& table_;
  const u32 stripe_index_;
  Stripe& stripe_;
  const LockGuard lock_;
};

}  // namespace xb::runtime::hash
