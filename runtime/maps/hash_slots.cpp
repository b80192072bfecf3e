#include "runtime/maps/hash_slots.hpp"

#include "runtime/maps/pool.hpp"

namespace xb::runtime::hash {
namespace {

XB_INLINE auto element_pool(const Table& table) {
  return Pool(table.header().pool, table.first_element(), table.layout.elements,
              [&table](u32 element) -> u32& { return table.record(element).link; });
}

XB_INLINE void fill_from(const Table& table, u32 element, const Update& update, u32 hash) {
  const MapShape& shape = table.map.shape;
  fill(table, element, update.key, hash, [&](Cell cell) XB_INLINE_LAMBDA {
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

// The first entry that `match` gives for a slot that has the hash's tag.
template <typename Match>
XB_INLINE Entry probe(const Table& table, u32 hash, Match match) {
  u32 index = table.home_of(hash);
  for (u32 probes = 0; probes < table.layout.buckets; ++probes, index = table.after(index)) {
    const Control control(table.bucket(index));
    for (u32 slots = control.tagged_for(hash); slots != 0; slots &= slots - 1) {
      if (const Entry entry = match(index, __builtin_ctz(slots))) return entry;
    }
    if (!control.overflowed(hash)) break;
  }
  return {};
}

// Reads no versions, each of which would be a wait for memory. A writer can make it miss the key.
XB_INLINE Entry glimpse(const Table& table, const void* key, u32 hash) {
  return probe(table, hash, [&](u32 index, u32 slot) XB_INLINE_LAMBDA {
    const u32 element = table.checked(load(table.bucket(index).elements[slot]));
    const bool equal = equal_words(table.key(element), key, table.key_size);
    return Entry{.position = index * kSlots + slot, .element = equal ? element : 0};
  });
}

XB_INLINE Entry search(const Table& table, const void* key, u32 hash, bool needs_version) {
  if (table.tracks_use || !needs_version) {
    const u32 replacements = table.tracks_use ? load(table.lru_header().replacements) : 0;
    const Entry likely = glimpse(table, key, hash);
    if (likely && !needs_version) return likely;
    if (!likely && table.tracks_use && load(table.lru_header().replacements) == replacements) {
      return {};
    }
  }
  return probe(table, hash, [&](u32 index, u32 slot) XB_INLINE_LAMBDA {
    return match_slot(table, index, slot, key);
  });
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

Entry find(const Table& table, const void* key, u32 hash) { return search(table, key, hash, true); }

Entry find_for_program(const Table& table, const void* key, u32 hash) {
  return search(table, key, hash, false);
}

Entry first_entry_from(const Table& table, u32 position) {
  return walk(table, position, [](const Entry&) { return false; });
}

bool is_known_empty(const Table& table) {
  return !is_lru(table.map.shape) && element_pool(table).taken() == 0;
}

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
  vacate(table_, entry, load(table_.record(entry.element).link));
  element_pool(table_).give_back(entry.element);
}

}  // namespace xb::runtime::hash
