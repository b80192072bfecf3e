#include "runtime/maps/lru_room.hpp"

#include <algorithm>
#include <optional>
#include <span>

#include "runtime/maps/lru_ages.hpp"
#include "runtime/maps/lru_locks.hpp"

namespace xb::runtime::lru {
namespace {

using hash::Table;

[[gnu::noinline]] void evict_with_care(const Table& table, const hash::Entry& entry, u32 hash) {
  u32& lock = key_lock(table, hash);
  std::optional<LockGuard> waited;
  if (load(lock) != 0) waited.emplace(lock);
  if (holds(table, entry.position, entry.element)) vacate(table, entry, hash);
}

// Takes the `count` entries from `first` on out of the table, unless someone else has. Their place
// is kNowhere, and a writer who sees that leaves them alone. So a bucket's lock is needed only to
// wait for one who may not have seen it.
void evict(const Table& shared_table, u32 first, u32 count) {
  // Pairs with taking a key's lock.
  __atomic_thread_fence(__ATOMIC_SEQ_CST);
  const Table table = shared_table;  // Stays in registers.
  const bool has_timers = table.map.shape.timer_offset != kNoField;
  struct Victim {
    u32 element, position;
  } victims[kCommonBatch];
  const Lists lists(table);
  for (u32 index = 0, element = table.checked(first); index < count; ++index) {
    const Node& node = lists.node(element);
    victims[index] = {element, load(node.position)};
    // No address is too wild to prefetch.
    prefetch_to_write(&table.bucket(victims[index].position / hash::kSlots));
    prefetch_to_write(&table.record(element));
    // As a branch, so that the walk need not wait for the link.
    const u32 newer = load(node.newer);
    ++element;
    if (newer != element || element == table.layout.elements) [[unlikely]] {
      asm volatile("");
      element = table.checked(newer);
    }
  }
  for (const auto [element, position] : std::span(victims, count)) {
    prefetch_to_write(table.key(element));
    const u32 hash = load(table.record(element).link);
    hash::Bucket& home = table.bucket(table.home_of(hash));
    const u32 slot = position - table.home_of(hash) * hash::kSlots;
    if (slot >= hash::kSlots || load(home.elements[hash::kLruLockSlot]) != 0 || has_timers)
        [[unlikely]] {
      evict_with_care(shared_table, {position, element}, hash);
    } else if (load(home.tags[slot]) != 0 && load(home.elements[slot]) == element) [[likely]] {
      store(home.tags[slot], 0);
    }
  }
}

void add_vacant(const Table& table, Cpu& state, u32 element) {
  Lists(table).push(state.batch, element);
  if (load(state.next_vacant) == 0) store(state.next_vacant, element);
}

void refill_from_own(const Table& table, u32 cpu) {
  Cpu& state = table.lru_cpu(cpu);
  Sorter sorter(table, cpu);
  sorter.rotate();
  if (load(state.next_vacant) != 0) return;
  if (sorter.take_spare(1, state.batch) == 0) {
    const u32 evicted = sorter.shrink(kOwnBatch, state.batch);
    evict(table, load(state.batch.oldest), evicted);
  }
  store(state.next_vacant, load(state.batch.oldest));
}

void refill_from_common(const Table& table, Cpu& state) {
  const MapShape& shape = table.map.shape;
  const u32 wanted = std::clamp(shape.max_entries / shape.cpus / 2, 1U, kCommonBatch);
  Sorter sorter(table, 0);
  sorter.prefetch();
  u32 last_spare = 0;
  u32 evicted = 0;
  {
    const ListsLock lock(table, nullptr);
    if (!lock.is_sound()) return;
    sorter.admit(state.batch);
    sorter.rotate();
    const u32 spare = sorter.take_spare(wanted, state.batch);
    last_spare = load(state.batch.newest);
    if (spare < wanted) evicted = sorter.shrink(wanted - spare, state.batch);
  }
  const u32 first = load(state.batch.oldest);
  evict(table, last_spare != 0 ? load(table.lru_node(last_spare).newer) : first, evicted);
  store(state.next_vacant, first);
}

// The oldest pending entry that is unused, or else the oldest.
u32 choose_pending(const Table& table, const List& pending) {
  const Sorter sorter(table, 0);
  u32 unused = load(pending.oldest);
  for (u32 left = table.map.shape.max_entries; left > 0 && unused != 0; --left) {
    if (!sorter.is_used(unused)) return unused;
    unused = load(table.lru_node(unused).newer);
  }
  return load(pending.oldest);
}

}  // namespace

bool make_room(const Table& table, u32 cpu) {
  Cpu& state = table.lru_cpu(cpu);
  if (!has_common_lists(table.map.shape)) {
    refill_from_own(table, cpu);
  } else if (load(state.next_vacant) == 0) {
    refill_from_common(table, state);
  }
  return load(state.next_vacant) != 0;
}

bool steal(const Table& table, u32 cpu) {
  const u32 cpus = table.map.shape.cpus;
  Cpu& thief = table.lru_cpu(cpu);
  for (u32 tried = 0; tried < cpus && has_common_lists(table.map.shape); ++tried) {
    const u32 distance = load(thief.steal_from) % cpus;
    Cpu& victim = table.lru_cpu((cpu + distance) % cpus);
    store(thief.steal_from, distance + 1);
    const u32 vacant = load(victim.next_vacant);
    const u32 element = vacant != 0 ? vacant : choose_pending(table, victim.batch);
    if (element == 0) continue;
    Node& node = table.lru_node(element);
    if (vacant != 0) store(victim.next_vacant, load(node.newer));
    Lists(table).unlink(victim.batch, element);
    store(node.place, kNowhere);
    if (vacant == 0) evict(table, element, 1);
    add_vacant(table, thief, element);
    return true;
  }
  return false;
}

void forget(const Table& table, const hash::Entry& entry) {
  Node& node = table.lru_node(entry.element);
  // It may pass from a CPU's lists to the common ones while we wait.
  for (u32 tries = 0; tries < 2; ++tries) {
    const bool was_pending = load(node.place) == kPending;
    const u32 cpu = load(node.cpu);
    Cpu& state = table.lru_cpu(cpu);
    const ListsLock lock(table,
                         was_pending || !has_common_lists(table.map.shape) ? &state : nullptr);
    const u8 place = load(node.place);
    // An eviction has its element by now, or the rebuilding will find that.
    if (place == kNowhere || !is_intact(table, entry) || !lock.is_sound()) return;
    if (was_pending != (place == kPending)) continue;
    if (!was_pending) return Sorter(table, cpu).forget(entry.element);
    Lists(table).unlink(state.batch, entry.element);
    store(node.place, kNowhere);
    return add_vacant(table, state, entry.element);
  }
}

}  // namespace xb::runtime::lru
