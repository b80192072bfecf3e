#include "runtime/maps/lru_locks.hpp"

#include "runtime/maps/lru_ages.hpp"

namespace xb::runtime::lru {
namespace {

void lock_cpu(const hash::Table& table, Cpu& cpu) {
  if (xb_lock_acquire(&cpu.lock)) store(table.lru_header().is_damaged, 1);
  if (outwait(cpu.inserting)) store(table.lru_header().is_damaged, 1);
}

template <typename Part>
void clear(Part& part) {
  u32* words = reinterpret_cast<u32*>(&part);
  for (u32 index = 0; index < sizeof(part) / sizeof(u32); ++index) store(words[index], 0);
}

// The entries survive, though their ages do not.
void rebuild(const hash::Table& table) {
  const MapShape& shape = table.map.shape;
  const u32 share = share_of(shape);
  add(table.lru_header().replacements, 1);
  for (u32 cpu = 0; cpu < shape.cpus; ++cpu) {
    clear(table.lru_cpu(cpu).batch);
    store(table.lru_cpu(cpu).next_vacant, 0);
    clear(ages_of(table, cpu));
    store(ages_of(table, cpu).fresh, share);
  }
  for (u32 index = 0; index < share * (has_common_lists(shape) ? 1 : shape.cpus); ++index) {
    const u32 element = table.first_element() + index;
    Node& node = table.lru_node(element);
    const bool is_entry = holds(table, load(node.position), element);
    store(node.cpu, index / share);
    store(node.place, is_entry ? kInactive : kNowhere);
    Ages& ages = ages_of(table, index / share);
    Lists(table).push(is_entry ? ages.inactive : ages.spare, element);
  }
  store(table.lru_header().is_damaged, 0);
}

}  // namespace

ListsLock::ListsLock(const hash::Table& table, Cpu* cpu)
    : lock_(cpu != nullptr ? cpu->lock : table.lru_header().lock) {
  if (cpu != nullptr) {
    lock_cpu(table, *cpu);
  } else if (xb_lock_acquire(&lock_)) {
    store(table.lru_header().is_damaged, 1);
  }
  is_sound_ = load(table.lru_header().is_damaged) == 0;
}

AllCpus::AllCpus(const hash::Table& table) : table_(table) {
  for (u32 cpu = 0; cpu < table.map.shape.cpus; ++cpu) lock_cpu(table, table.lru_cpu(cpu));
  const ListsLock common(table, nullptr);
  if (!common.is_sound()) rebuild(table);
}

AllCpus::~AllCpus() {
  for (u32 cpu = 0; cpu < table_.map.shape.cpus; ++cpu) release_lock(table_.lru_cpu(cpu).lock);
}

}  // namespace xb::runtime::lru
