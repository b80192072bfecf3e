#include "runtime/maps/lru.hpp"

#include <cerrno>

#include "runtime/maps/lru_ages.hpp"
#include "runtime/maps/lru_locks.hpp"
#include "runtime/maps/lru_room.hpp"

namespace xb::runtime::lru {
namespace {

using hash::Entry;
using hash::Table;

// An attempt gives this if it can go on only under `AllCpus`.
constexpr int kNeedsAllCpus = -EAGAIN;

// The CPU that evicts it takes it out of the table without the key's lock.
bool is_being_evicted(const Table& table, const Entry& entry) {
  return load(table.lru_node(entry.element).place) == kNowhere;
}

// `prepare`, for a map of any kind.
u32 new_entry(const Table& table, const Update& update, u32 hash, u32 position) {
  const MapShape& shape = table.map.shape;
  const u32 element = prepare(table, update, hash, position);
  if (!is_plain(shape)) initialise_values(shape, table.cell(element), update.slice, update.value);
  if (has_common_lists(shape)) return element;
  Cpu& state = table.lru_cpu(update.caller_cpu);
  Lists(table).unlink(state.batch, element);
  store(table.lru_node(element).place, kInactive);
  Lists(table).push(state.own.inactive, element);
  return element;
}

// For the holder of the bucket's lock.
bool insert_in(const Table& table, u32 index, const Update& update, u32 hash) {
  const u32 slot = vacant_slot(hash::Control(table.bucket(index)));
  if (slot == hash::kLruLockSlot) return false;
  const u32 position = index * hash::kSlots + slot;
  const u32 element = new_entry(table, update, hash, position);
  count_overflow(table, hash, position, 1);
  occupy(table.bucket(index), slot, element, hash);
  return true;
}

bool insert(const Table& table, const Update& update, u32 hash) {
  const u32 home = table.home_of(hash);
  if (insert_in(table, home, update, hash)) return true;
  for (u32 index = table.after(home); index != home; index = table.after(index)) {
    // Only a full bucket's holder waits, and for one with room, so nobody waits in a circle.
    if (vacant_slot(hash::Control(table.bucket(index))) == hash::kLruLockSlot) continue;
    const LockGuard lock(table.bucket(index).elements[hash::kLruLockSlot]);
    if (insert_in(table, index, update, hash)) return true;
  }
  return false;
}

// For the holder of the CPU's lock, who has made room.
int write(const Table& table, const Update& update, u32 hash, bool is_alone, Entry& replaced) {
  const MapShape& shape = table.map.shape;
  const LockGuard lock(key_lock(table, hash));
  const Entry old = find(table, update.key, hash);
  if (const int error = check_presence(old, update.flags)) return error;
  if (!old) return insert(table, update, hash) ? 0 : -ENOMEM;
  if (!is_alone && is_being_evicted(table, old)) return kNeedsAllCpus;
  if (is_per_cpu(shape)) {
    store(table.lru_node(old.element).used, 1);
    write_values(shape, table.cell(old.element), update.slice, update.value, update.flags);
    return 0;
  }
  const u32 element = new_entry(table, update, hash, old.position);
  store(table.lru_node(element).used, 1);
  store(bucket_at(table, old.position).elements[old.position % hash::kSlots], element);
  __atomic_fetch_add(&table.lru_header().replacements, 1, __ATOMIC_SEQ_CST);
  end_timer(shape, table.cell(old.element).first);
  replaced = old;
  return 0;
}

}  // namespace

// As in the kernel, room is made before the key is looked at, even if it turns out to be present.
int update(const Table& table, const Update& update, u32 hash) {
  const u32 cpu = update.caller_cpu;
  const bool needs_room = !is_per_cpu(table.map.shape) || update.flags != BPF_EXIST;
  Entry replaced;
  int error = kNeedsAllCpus;
  if (const ListsLock lock(table, &table.lru_cpu(cpu));
      lock.is_sound() && (!needs_room || make_room(table, cpu))) {
    error = write(table, update, hash, false, replaced);
  }
  if (error == kNeedsAllCpus) {
    const AllCpus lock(table);
    const bool has_room = !needs_room || make_room(table, cpu) || steal(table, cpu);
    error = has_room ? write(table, update, hash, true, replaced) : -ENOMEM;
  }
  if (replaced) forget(table, replaced);
  return error;
}

int with_entry(const Table& table, const void* key, u32 hash, bool erase,
               void (*use)(const void* context, const Entry& entry), const void* context) {
  Entry entry;
  const auto attempt = [&](bool is_alone) {
    const LockGuard lock(key_lock(table, hash));
    entry = find(table, key, hash);
    if (!entry) return -ENOENT;
    if (!is_alone && is_being_evicted(table, entry)) return kNeedsAllCpus;
    use(context, entry);
    if (erase) vacate(table, entry, hash);
    return 0;
  };
  int error = attempt(false);
  if (error == kNeedsAllCpus) {
    const AllCpus lock(table);
    error = attempt(true);
  }
  if (error == 0 && erase) forget(table, entry);
  return error;
}

}  // namespace xb::runtime::lru
