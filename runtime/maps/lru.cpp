#include "runtime/maps/lru.hpp"

#include <algorithm>

namespace xb::runtime::hash {
namespace {

// How many entries one step scans or frees at most.
constexpr u32 kCommonBatch = 128;
constexpr u32 kOwnBatch = 4;

}  // namespace

// Newest first. Element 0 stands for the list's end, on both sides.
struct Lru::List {
  u32 newest;
  u32 oldest;
  u32 size;
};

// Shared lists, and what is taken of the shared room, are kept as CPU 0's.
struct alignas(kLruCpuSize) Lru::Cpu {
  List lists[kPlaces];
  u32 rotation;    // Where the next scan of the inactive list starts.
  u32 room_taken;  // By entries, and by the CPUs' `room`.
  u32 room;        // What is left of its batch.
  u32 steal_from;  // Counted from this CPU.
};

struct Lru::Node {
  u32 newer;
  u32 older;
  u32 position;
  u16 cpu;
  u16 place;
};

Lru::Lru(const Table& table, Writer& writer)
    : table_(table),
      writer_(writer),
      cpus_(at<Cpu>(table.memory, table.layout.lru_offset)),
      nodes_(reinterpret_cast<Node*>(cpus_ + table.map.shape.cpus)),
      common_((table.map.shape.flags & BPF_F_NO_COMMON_LRU) == 0),
      scan_limit_(common_ ? kCommonBatch : kOwnBatch) {
  static_assert(sizeof(Cpu) == kLruCpuSize && sizeof(Node) == kLruNodeSize);
  if (writer.taken_over()) rebuild();
}

Lru::Cpu& Lru::state_of(u32 cpu) const { return cpus_[cpu < table_.map.shape.cpus ? cpu : 0]; }

Lru::Node& Lru::node(u32 element) const { return nodes_[table_.checked(element)]; }

Lru::List& Lru::list(u32 cpu, Place place) const {
  return state_of(cpu).lists[place < kPlaces ? place : inactive];
}

bool Lru::is_referenced(u32 element) const {
  const u32 position = load(node(element).position);
  return (load(bucket_at(table_, position).referenced) >> position % kSlots & 1) != 0;
}

// An entry always enters a list unreferenced.
void Lru::push(u32 element, u32 cpu, Place place) {
  List& target = list(cpu, place);
  Node& pushed = node(element);
  const u32 newest = load(target.newest);
  store(pushed.newer, 0);
  store(pushed.older, newest);
  store(pushed.cpu, cpu);
  store(pushed.place, place);
  store(newest != 0 ? node(newest).newer : target.oldest, element);
  store(target.newest, element);
  add(target.size, 1);
  if (!is_referenced(element)) return;
  const u32 position = load(pushed.position);
  // A hint that orders nothing.
  __atomic_fetch_and(&bucket_at(table_, position).referenced,
                     static_cast<u16>(~(1U << position % kSlots)), __ATOMIC_RELAXED);
}

void Lru::unlink(u32 element) {
  const Node& unlinked = node(element);
  const u32 cpu = load(unlinked.cpu);
  const u32 newer = load(unlinked.newer);
  const u32 older = load(unlinked.older);
  List& source = list(cpu, static_cast<Place>(load(unlinked.place)));
  u32& rotation = state_of(cpu).rotation;
  if (load(rotation) == element) store(rotation, newer);
  store(newer != 0 ? node(newer).older : source.newest, older);
  store(older != 0 ? node(older).newer : source.oldest, newer);
  add(source.size, -1);
}

void Lru::move(u32 element, u32 cpu, Place place) {
  unlink(element);
  push(element, cpu, place);
}

// The room that it took is now the caller's.
void Lru::evict(u32 element) {
  unlink(element);
  writer_.remove({load(node(element).position), table_.checked(element)});
}

void Lru::rotate(u32 owner) {
  if (load(list(owner, inactive).size) < load(list(owner, active).size)) rotate_active(owner);
  rotate_inactive(owner);
}

// The oldest active entries stay active only if they were used.
void Lru::rotate_active(u32 owner) {
  const List& entries = list(owner, active);
  for (u32 left = std::min(scan_limit_, load(entries.size)); left > 0; --left) {
    const u32 element = load(entries.oldest);
    move(element, owner, is_referenced(element) ? active : inactive);
  }
}

// Goes round the inactive list a stretch at a time, and makes the used entries active.
void Lru::rotate_inactive(u32 owner) {
  const List& entries = list(owner, inactive);
  const u32 stretch = std::min(scan_limit_, load(entries.size));
  if (stretch == 0) return;
  u32 next = load(state_of(owner).rotation);
  for (u32 scanned = 0; scanned < stretch; ++scanned) {
    const u32 element = next != 0 ? next : load(entries.oldest);
    next = load(node(element).newer);
    if (is_referenced(element)) move(element, owner, active);
  }
  store(state_of(owner).rotation, next);
}

// Evicts unused entries from the old end; if there is none, one that is in use.
u32 Lru::shrink(u32 owner, u32 wanted) {
  u32 evicted = 0;
  for (u32 scanned = 0; scanned < scan_limit_ && evicted < wanted; ++scanned) {
    const u32 element = load(list(owner, inactive).oldest);
    if (element == 0) break;
    if (is_referenced(element)) {
      move(element, owner, active);
    } else {
      evict(element);
      ++evicted;
    }
  }
  if (evicted != 0) return evicted;
  for (const Place place : {inactive, active}) {
    if (const u32 element = load(list(owner, place).oldest)) {
      evict(element);
      return 1;
    }
  }
  return 0;
}

bool Lru::reserve(u32 cpu) {
  if (!common_) return reserve_own(cpu);
  if (load(state_of(cpu).room) == 0) refill(cpu);
  return take_room(cpu) || steal(cpu);
}

bool Lru::reserve_own(u32 cpu) {
  const u32 share = table_.map.shape.max_entries / table_.map.shape.cpus;
  u32& taken = state_of(cpu).room_taken;
  rotate(cpu);
  if (load(taken) >= share) add(taken, -static_cast<int>(shrink(cpu, kOwnBatch)));
  if (load(taken) >= share) return false;
  add(taken, 1);
  return true;
}

void Lru::refill(u32 cpu) {
  const MapShape& shape = table_.map.shape;
  const List& waiting = list(cpu, pending);
  for (u32 left = shape.max_entries; left > 0 && load(waiting.oldest) != 0; --left) {
    const u32 element = load(waiting.oldest);
    move(element, 0, is_referenced(element) ? active : inactive);
  }
  rotate(0);

  const u32 batch = std::clamp(shape.max_entries / shape.cpus / 2, 1U, kCommonBatch);
  u32& taken = state_of(0).room_taken;
  u32 room = std::min(batch, shape.max_entries - std::min(load(taken), shape.max_entries));
  add(taken, static_cast<int>(room));
  if (room < batch) room += shrink(0, batch - room);
  store(state_of(cpu).room, room);
}

bool Lru::take_room(u32 cpu) {
  u32& room = state_of(cpu).room;
  if (load(room) == 0) return false;
  add(room, -1);
  return true;
}

// The shared lists are empty: all room is in the CPUs' batches and pending lists.
bool Lru::steal(u32 cpu) {
  const u32 cpus = table_.map.shape.cpus;
  u32& distance = state_of(cpu).steal_from;
  for (u32 tried = 0; tried < cpus; ++tried) {
    const u32 victim = (cpu + load(distance)) % cpus;
    store(distance, (load(distance) + 1) % cpus);
    if (take_room(victim) || evict_pending(victim)) return true;
  }
  return false;
}

bool Lru::evict_pending(u32 cpu) {
  const List& waiting = list(cpu, pending);
  const u32 oldest = load(waiting.oldest);
  if (oldest == 0) return false;
  u32 unused = oldest;
  for (u32 left = table_.map.shape.max_entries; left > 0 && unused != 0; --left) {
    if (!is_referenced(unused)) break;
    unused = load(node(unused).newer);
  }
  evict(unused != 0 ? unused : oldest);
  return true;
}

void Lru::admit(const Entry& entry, u32 cpu) {
  store(node(entry.element).position, entry.position);
  push(entry.element, cpu, common_ ? pending : inactive);
}

void Lru::cancel(u32 cpu) {
  if (common_) return add(state_of(cpu).room, 1);
  add(state_of(cpu).room_taken, -1);
}

void Lru::mark_used(const Entry& entry) {
  if (is_referenced(entry.element)) return;
  set_referenced(bucket_at(table_, entry.position), entry.position % kSlots);
}

void Lru::forget(const Entry& entry) {
  const Node& gone = node(entry.element);
  Cpu& state = state_of(load(gone.cpu));
  unlink(entry.element);
  if (load(gone.place) == pending) return add(state.room, 1);
  add(state.room_taken, -1);
}

// After a killed writer only the table is sound. The entries survive, though their ages do not.
void Lru::rebuild() {
  const MapShape& shape = table_.map.shape;
  for (u32 cpu = 0; cpu < shape.cpus; ++cpu) {
    u32* words = reinterpret_cast<u32*>(&state_of(cpu));
    for (u32 index = 0; index < sizeof(Cpu) / sizeof(u32); ++index) store(words[index], 0);
  }
  u32 dealt = 0;
  for (Entry entry = first_entry_from(table_, 0); entry;
       entry = first_entry_from(table_, entry.position + 1)) {
    const u32 owner = common_ ? 0 : dealt++ % shape.cpus;
    store(node(entry.element).position, entry.position);
    push(entry.element, owner, inactive);
    add(state_of(owner).room_taken, 1);
  }
}

}  // namespace xb::runtime::hash
