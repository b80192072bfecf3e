#pragma once

#include <cerrno>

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

// None takes a lock. `find` never misses a key that stays present.
Entry find(const Table& table, const void* key, u32 hash);
// Without the version, since a program may see an element that is being reused.
Entry find_for_program(const Table& table, const void* key, u32 hash);
Entry first_entry_from(const Table& table, u32 position);

// Whether all that was read of the element since it was found belongs together.
XB_INLINE bool is_intact(const Table& table, const Entry& entry) {
  return load(table.record(entry.element).version) == entry.version;
}

// False if the slot changed meanwhile. An element that is still in its slot after its version was
// read is wholly written.
XB_INLINE bool try_read_slot(const Table& table, u32 bucket_index, u32 slot, Entry& entry) {
  const Bucket& bucket = table.bucket(bucket_index);
  const u32 element = load(bucket.elements[slot]);
  entry = {bucket_index * kSlots + slot, table.checked(element),
           load(table.record(element).version)};
  if (load(bucket.tags[slot]) == 0) entry.element = 0;
  return load(bucket.elements[slot]) == element;
}

XB_INLINE Entry read_slot(const Table& table, u32 bucket_index, u32 slot) {
  Entry entry;
  for (u32 retries = 0; retries < kMaxSlotRetries; ++retries) {
    if (try_read_slot(table, bucket_index, slot, entry)) return entry;
  }
  return {};
}

bool is_known_empty(const Table& table);

// Goes through the entries from `position` on, and returns the first for which `visit` is false.
template <typename Visit>
XB_INLINE Entry walk(const Table& table, u32 position, Visit visit) {
  if (is_known_empty(table)) return {};  // Leaves an unused table's pages untouched.
  u32 wanted = ~0U << position % kSlots;
  for (u32 index = position / kSlots; index < table.layout.buckets; ++index, wanted = ~0U) {
    u32 slots = Control(table.bucket(index)).occupied() & wanted;
    for (; slots != 0; slots &= slots - 1) {
      const Entry entry = read_slot(table, index, __builtin_ctz(slots));
      if (entry && !visit(entry)) return entry;
    }
  }
  return {};
}

// Rewrites an element that is in no slot. The key comes last, so that a reader who still knows the
// element seldom meets it half written.
template <typename WriteValues>
XB_INLINE void fill(const Table& table, u32 element, const void* key, u32 hash,
                    WriteValues write_values) {
  Record& record = table.record(element);
  add(record.version, 1);
  write_values(table.cell(element));
  store_words(table.key(element), key, table.key_size);
  store(record.link, hash);
}

XB_INLINE bool holds(const Table& table, u32 position, u32 element) {
  const Bucket& bucket = bucket_at(table, position);
  return load(bucket.tags[position % kSlots]) != 0 &&
         load(bucket.elements[position % kSlots]) == element;
}

XB_INLINE int check_presence(const Entry& old, u64 flags) {
  if (old && (flags & BPF_NOEXIST) != 0) return -EEXIST;
  if (!old && (flags & BPF_EXIST) != 0) return -ENOENT;
  return 0;
}

// Counts a key at `position` in or out of the buckets that it passed. A count that a killed writer
// leaves too high only makes some searches longer.
XB_INLINE void count_overflow(const Table& table, u32 hash, u32 position, int change) {
  const u32 last = position / kSlots;
  if (last >= table.layout.buckets) return;
  for (u32 index = table.home_of(hash); index != last; index = table.after(index)) {
    u16& overflow = table.bucket(index).overflow;
    u16 counts = load(overflow);
    for (u32 retries = 0; retries < kMaxSlotRetries; ++retries) {
      const u16 changed = counts + change * (1 << overflow_shift(hash));
      if ((counts >> overflow_shift(hash) & kStuckOverflow) == kStuckOverflow ||
          __atomic_compare_exchange_n(&overflow, &counts, changed, false, __ATOMIC_SEQ_CST,
                                      __ATOMIC_SEQ_CST)) {
        break;
      }
    }
  }
}

// For the holder of the key's lock: empties the entry's slot.
XB_INLINE void vacate(const Table& table, const Entry& entry, u32 hash) {
  store(bucket_at(table, entry.position).tags[entry.position % kSlots], 0);
  count_overflow(table, hash, entry.position, -1);
  end_timer(table.map.shape, table.cell(entry.element).first);
}

// For the holder of the stripe's lock: swaps the stripe's filled spare with the element of `old`.
XB_INLINE void swap_in(const Table& table, u32 hash, u32 spare, const Entry& old, u32& slot) {
  Stripe& stripe = table.stripe(hash);
  store(stripe.position, old.position);
  store(stripe.retiring, old.element);
  store(slot, spare);
  store(stripe.spare, old.element);
  store(stripe.retiring, 0);
}

// The sole right to change the keys of one stripe, in a map that is not an LRU map. It first
// finishes or undoes whatever a killed holder left. Each change becomes visible by one store.
class Writer {
 public:
  Writer(const Table& table, u32 hash) : table_(table), lock_(table.stripe(hash).lock) {
    if (lock_.taken_over()) recover(hash);
  }

  // No entry if the table is full.
  Entry insert(const Update& update, u32 hash);
  Entry replace(const Entry& old, const Update& update, u32 hash);
  void remove(const Entry& entry);

 private:
  void recover(u32 hash);

  const Table& table_;
  const LockGuard lock_;
};

}  // namespace xb::runtime::hash
