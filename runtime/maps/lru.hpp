#pragma once

#include "runtime/maps/hash_slots.hpp"

namespace xb::runtime::hash {

// Decides what an LRU map evicts, in the kernel's order. A lookup only sets a bit in the bucket
// that it has read anyway; writers sort the entries into an active and an inactive list by it.
//
// The CPUs share one pair of lists. Each takes room for a batch of entries at a time, and keeps
// its new ones in a pending list until it needs more. With BPF_F_NO_COMMON_LRU each CPU has its
// own pair and a fixed share of the room.
class Lru {
 public:
  // An LRU map has one stripe, so any writer may change the lists.
  Lru(const Table& table, Writer& writer);

  // Finds room for one entry, by evicting if need be. `admit` or `cancel` must follow.
  [[nodiscard]] bool reserve(u32 cpu);
  void admit(const Entry& entry, u32 cpu);
  void cancel(u32 cpu);

  void mark_used(const Entry& entry);
  // For an entry that has left the table.
  void forget(const Entry& entry);

 private:
  enum Place : u16 { inactive, active, pending, kPlaces };
  struct List;
  struct Cpu;
  struct Node;

  [[nodiscard]] Cpu& state_of(u32 cpu) const;
  [[nodiscard]] Node& node(u32 element) const;
  [[nodiscard]] List& list(u32 cpu, Place place) const;
  [[nodiscard]] bool is_referenced(u32 element) const;

  void push(u32 element, u32 cpu, Place place);
  void unlink(u32 element);
  void move(u32 element, u32 cpu, Place place);
  void evict(u32 element);

  void rotate(u32 owner);
  void rotate_active(u32 owner);
  void rotate_inactive(u32 owner);
  u32 shrink(u32 owner, u32 wanted);

  bool reserve_own(u32 cpu);
  void refill(u32 cpu);
  bool steal(u32 cpu);
  bool take_room(u32 cpu);
  bool evict_pending(u32 cpu);
  void rebuild();

  const Table& table_;
  Writer& writer_;
  Cpu* const cpus_;
  Node* const nodes_;
  const bool common_;
  const u32 scan_limit_;
};

}  // namespace xb::runtime::hash
