#include "runtime/maps/hash_slots.hpp"

#include "runtime/maps/pool.hpp"

namespace xb::runtime::hash {
namespace {

constexpr u16 kStuckOverflow = 0xffff;

XB_INLINE auto element_pool(const Table& table) {
  return Pool(table.header().pool, 1 + table.layout.stripes, table.layout.elements,
              [&table](u32 element) -> u32& { return table.record(element).link; });
}

XB_INLINE bool holds(const Table& table, u32 position, u32 element) {
  const Bucket& bucket = bucket_at(table, position);
  return load(bucket.tags[position % kSlots]) != 0 &&
         load(bucket.elements[position % kSlots]) == element;
}

XB_INLINE void fill_from(const Table& table, u32 element, const Update& update, u32 hash) {
  const MapShape& shape = table.map.shape;
  fill(table, element, update.key, hash, [&](Cell cell) {
    if (is_plain(shape)) return store_words(cell.first, update.value, stored_value_size(shape));
    initialise_values(shape, cell, update.slice, update.value);
  });
}

XB_INLINE Entry match_slot(const Table& table, u32 bucket_index, u32 slot, const void* key) {
  for (u32 retries = 0; retries < kMaxSlotRetries; ++retries) {
    const Entry entry = read_slot(table, bucket_index, slot);
    if (!entry) break;
    const bool equal = equal_words(table.key(entry.element), key, table.key_size);
    if (is_intact(table, entry)) return equal ? entry : Entry{};
  }
  return {};
}

// Counts a key at `position` in or out of the buckets that it passed. A count that a killed writer
// leaves too high only makes some searches longer.
XB_INLINE void count_overflow(const Table& table, u32 hash, u32 position, int change) {
  const u32 last = position / kSlots;
  if (last >= table.layout.buckets) return;
  for (u32 index = table.home_of(hash); index != last; index = table.after(index)) {
    u16& overflow = table.bucket(index).overflow;
    if (load(overflow) != kStuckOverflow) add(overflow, change);
  }
}

constexpr u32 kNoPosition = ~0U;

XB_INLINE u32 vacant_position(const Table& table, u32 hash) {
  u32 index = table.home_of(hash);
  for (u32 probes = 0; probes < table.layout.buckets; ++probes, index = table.after(index)) {
    const u32 vacant = Control(table.bucket(index)).vacant();
    if (vacant != 0) return index * kSlots + __builtin_ctz(vacant);
  }
  return kNoPosition;
}

// Holds the header's lock. The element that a killed holder was inserting or removing goes back
// to the pool, which undoes the one and finishes the other.
class Allocation {
 public:
  explicit Allocation(const Table& table) : header_(table.header()), lock_(header_.lock) {
    if (lock_.taken_over()) [[unlikely]] {
      recover(table);
    }
  }
  ~Allocation() { store(header_.element, 0); }

  void announce(u32 element, u32 position) {
    store(header_.position, position);
    store(header_.element, element);
  }

 private:
  [[gnu::noinline]] void recover(const Table& table) {
    const u32 element = table.checked(load(header_.element));
    const u32 position = load(header_.position);
    auto pool = element_pool(table);
    if (element != 0 && element != pool.next()) {
      if (holds(table, position, element)) {
        store(bucket_at(table, position).tags[position % kSlots], 0);
      }
      end_timer(table.map.shape, table.cell(element).first);
      pool.give_back(element);
    }
    store(header_.element, 0);
  }

  Header& header_;
  const LockGuard lock_;
};

}  // namespace

Entry find(const Table& table, const void* key, u32 hash) {
  u32 index = table.home_of(hash);
  for (u32 probes = 0; probes < table.layout.buckets; ++probes, index = table.after(index)) {
    const Control control(table.bucket(index));
    for (u32 slots = control.tagged(tag_of(hash)); slots != 0; slots &= slots - 1) {
      if (const Entry entry = match_slot(table, index, __builtin_ctz(slots), key)) return entry;
    }
    if (!control.overflowed()) break;
  }
  return {};
}

Entry first_entry_from(const Table& table, u32 position) {
  return walk(table, position, [](const Entry&) { return false; });
}

u32 entry_count(const Table& table) { return element_pool(table).taken(); }

void Writer::recover(u32 hash) {
  const Allocation recovers_insertion_or_removal(table_);
  Stripe& stripe = table_.stripe(hash);
  const u32 retiring = load(stripe.retiring);
  if (retiring != 0 && holds(table_, load(stripe.position), table_.spare(hash))) {
    store(stripe.spare, retiring);
  }
  store(stripe.retiring, 0);
}

Entry Writer::insert(const Update& update, u32 hash) {
  Allocation allocation(table_);
  auto pool = element_pool(table_);
  const u32 element = pool.next();
  const u32 position = element != 0 ? vacant_position(table_, hash) : kNoPosition;
  if (position == kNoPosition) return {};
  allocation.announce(element, position);
  pool.take();
  fill_from(table_, element, update, hash);
  count_overflow(table_, hash, position, 1);
  Bucket& bucket = bucket_at(table_, position);
  store(bucket.elements[position % kSlots], element);
  store(bucket.tags[position % kSlots], tag_of(hash));
  return {position, element};
}

Entry Writer::replace(const Entry& old, const Update& update, u32 hash) {
  const u32 element = table_.spare(hash);
  fill_from(table_, element, update, hash);
  swap_in(table_, hash, element, old,
          bucket_at(table_, old.position).elements[old.position % kSlots]);
  end_timer(table_.map.shape, table_.cell(old.element).first);
  return {old.position, element};
}

void Writer::remove(const Entry& entry) {
  Allocation allocation(table_);
  allocation.announce(entry.element, entry.position);
  store(bucket_at(table_, entry.position).tags[entry.position % kSlots], 0);
  count_overflow(table_, load(table_.record(entry.element).link), entry.position, -1);
  end_timer(table_.map.shape, table_.cell(entry.element).first);
  element_pool(table_).give_back(entry.element);
}

}  // namespace xb::runtime::hash
