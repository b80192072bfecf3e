#include "runtime/maps/hash.hpp"

#include <cerrno>

#include "runtime/maps/lru.hpp"

namespace xb::runtime::hash {
namespace {

// A client's copy of a long value could lose every race against a busy writer.
constexpr u32 kCopiesBeforeLocking = 4;

// Before the table changes, so that a killed writer leaves no stale value there.
void clear_front(const Table& table, const void* key) {
  if (u8* front = table.front(key)) store(*at<u64>(front, 0), 0);
}

// The first word makes it present, and so comes last.
void set_front(const Table& table, const Update& update) {
  u8* front = table.front(update.key);
  if (front == nullptr) return;
  store(*at<u64>(front, kWord), read_unaligned<u64>(update.value, kWord));
  store(*at<u64>(front, 0), read_unaligned<u64>(update.value));
}

int update_plain(const Table& table, const Update& update, u32 hash) {
  Writer writer(table, hash);
  const Entry old = find(table, update.key, hash);
  if (const int error = check_presence(old, update.flags)) return error;
  clear_front(table, update.key);
  if (!old) {
    if (!writer.insert(update, hash)) return -E2BIG;
  } else if (is_per_cpu(table.map.shape) || (update.flags & BPF_F_LOCK) != 0) {
    write_values(table.map.shape, table.cell(old.element), update.slice, update.value,
                 update.flags);
  } else {
    writer.replace(old, update, hash);
  }
  set_front(table, update);
  return 0;
}

// Runs `use` on the key's entry, which cannot change meanwhile, and then erases it if asked to.
template <typename Use>
int with_entry(const Table& table, const void* key, u32 hash, bool erase, Use use) {
  if (is_lru(table.map.shape)) {
    const auto call = [](const void* context, const Entry& entry) {
      (*static_cast<const Use*>(context))(entry);
    };
    return lru::with_entry(table, key, hash, erase, call, &use);
  }
  Writer writer(table, hash);
  const Entry entry = find(table, key, hash);
  if (!entry) return -ENOENT;
  use(entry);
  if (!erase) return 0;
  clear_front(table, key);
  writer.remove(entry);
  return 0;
}

int read_locked(const Table& table, const void* key, Slice slice, void* value, u64 flags,
                bool erase) {
  return with_entry(table, key, table.hash_of(key), erase, [&](const Entry& entry) {
    read_values(table.map.shape, table.cell(entry.element), slice, value, flags);
  });
}

// The first entry from `position` on, with a sound copy of its key.
Entry copy_key_from(const Table& table, u32 position, void* key) {
  for (u32 retries = 0; retries < kMaxSlotRetries; ++retries) {
    const Entry entry = first_entry_from(table, position);
    if (!entry) break;
    load_words(key, table.key(entry.element), table.key_size);
    if (is_intact(table, entry)) return entry;
    position = entry.position;
  }
  return {};
}

}  // namespace

u8* xb_hash_find(const Map* map, const void* key, u32 hash, u32 cpu) {
  const Table table(*map);
  const Entry entry = find_for_program(table, key, hash);
  if (!entry) return nullptr;
  Bucket& bucket = bucket_at(table, entry.position);
  const u32 slot = entry.position % kSlots;
  if (is_lru(map->shape) && !Control(bucket).is_referenced(slot)) note_use(table, bucket, slot);
  return table.cell(entry.element).of(cpu);
}

int xb_hash_update(const Map* map, const Update* update, u32 hash) {
  if (!are_update_flags(map->shape, update->flags)) return -EINVAL;
  const Table table(*map);
  return is_lru(map->shape) ? lru::update(table, *update, hash)
                            : update_plain(table, *update, hash);
}

int xb_hash_erase(const Map* map, const void* key, u32 hash) {
  return with_entry(Table(*map), key, hash, true, [](const Entry&) {});
}

u32 xb_hash_next_element(const Map* map, u32* position) {
  const Entry entry = first_entry_from(Table(*map), *position);
  *position = entry.position + 1;
  return entry.element;
}

int read(const Map& map, const void* key, Slice slice, void* value, u64 flags) {
  const Table table(map);
  const u32 hash = table.hash_of(key);
  for (u32 copies = 0; copies < kCopiesBeforeLocking; ++copies) {
    const Entry entry = find(table, key, hash);
    if (!entry) return -ENOENT;
    read_values(map.shape, table.cell(entry.element), slice, value, flags);
    if (is_intact(table, entry)) return 0;
  }
  return read_locked(table, key, slice, value, flags, false);
}

int take(const Map& map, const void* key, Slice slice, void* value, u64 flags) {
  return read_locked(Table(map), key, slice, value, flags, true);
}

int next_key(const Map& map, const void* key, void* next) {
  const Table table(map);
  const Entry entry = key != nullptr ? find(table, key, table.hash_of(key)) : Entry{};
  return copy_key_from(table, entry ? entry.position + 1 : 0, next) ? 0 : -ENOENT;
}

u32 scan(const Map& map, u32& position, const Scan& request) {
  const Table table(map);
  const bool plain = is_plain(map.shape);
  u32 copied = 0;
  const Entry next = walk(table, position, [&](const Entry& entry) {
    if (copied == request.room) return false;
    u8* key = request.keys + u64{copied} * table.key_size;
    u8* value = request.values + copied * request.value_step;
    const Cell cell = table.cell(entry.element);
    load_words(key, table.key(entry.element), table.key_size);
    if (plain) {
      load_words(value, cell.first, map.shape.value_size);
    } else {
      read_values(map.shape, cell, request.slice, value, request.flags);
    }
    const bool intact = is_intact(table, entry);
    if (!intact) {
      const Entry now = copy_key_from(table, entry.position, key);
      if (!now || now.position != entry.position) return true;
    }
    if ((intact && !request.erase) ||
        read_locked(table, key, request.slice, value, request.flags, request.erase) == 0) {
      ++copied;
    }
    return true;
  });
  position = next ? next.position : end_position(map);
  return copied;
}

u32 end_position(const Map& map) { return Layout(map.shape).buckets * kSlots; }

u32 count(const Map& map) {
  u32 entries = 0;
  walk(Table(map), 0, [&entries](const Entry&) { return ++entries != 0; });
  return entries;
}

}  // namespace xb::runtime::hash
