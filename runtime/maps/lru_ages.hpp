#pragma once

#include <algorithm>

#include "runtime/maps/lru.hpp"

namespace xb::runtime::lru {

// How many entries one step scans or evicts at most.
constexpr u32 kCommonBatch = 128;
constexpr u32 kOwnBatch = 4;

// Lists of one map's nodes. The caller holds the lock of each list that it names.
class Lists {
 public:
  XB_INLINE explicit Lists(const hash::Table& table)
      : nodes_(&table.lru_node(0)), elements_(table.layout.elements) {}

  [[nodiscard]] XB_INLINE Node& node(u32 element) const {
    return nodes_[element < elements_ ? element : 0];
  }

  // Neighbours on a list tend to be neighbours in memory, and a walk over those need not wait for
  // each link. This is how many from `first` on are so, and unused: at most `most`.
  [[nodiscard]] XB_INLINE u32 unused_run(u32 first, u32 most) const {
    if (first >= elements_) return 0;
    const u64 end = first + std::min(most, elements_ - first);
    u64 element = first;
    while (element < end && load(nodes_[element].used) == 0) {
      ++element;
      if (load(nodes_[element - 1].newer) != element) break;
    }
    return element - first;
  }

  XB_INLINE void push(List& list, u32 element) const {
    const u32 newest = load(list.newest);
    store(node(element).newer, 0);
    store(node(element).older, newest);
    store(newest != 0 ? node(newest).newer : list.oldest, element);
    store(list.newest, element);
    add(list.size, 1);
  }

  XB_INLINE void unlink(List& list, u32 element) const {
    const u32 newer = load(node(element).newer);
    const u32 older = load(node(element).older);
    store(newer != 0 ? node(newer).older : list.newest, older);
    store(older != 0 ? node(older).newer : list.oldest, newer);
    add(list.size, -1);
  }

  // Moves the `count` oldest of `from`, which end with `last`, to the new end of `to`.
  void move_oldest(List& from, u32 last, u32 count, List& to) const;

 private:
  Node* const nodes_;
  const u32 elements_;
};

// Decides what an LRU map evicts, in the kernel's order: a lookup marks an entry as used, and
// writers sort the entries into an active and an inactive list by that mark. It reads and writes
// nodes alone, so that the lists' lock is never held over a wait for a bucket.
class Sorter : Lists {
 public:
  // For the lists that this CPU's entries go to.
  Sorter(const hash::Table& table, u32 cpu);
  Sorter(const Sorter&) = delete;
  Sorter& operator=(const Sorter&) = delete;
  // Tells the buckets which entries no longer count as used. Let go of the lock first.
  ~Sorter() { clear_references(); }

  // Asks for the nodes that the next steps are likely to read. It needs no lock.
  void prefetch() const;

  [[nodiscard]] XB_INLINE bool is_used(u32 element) const {
    return load(node(element).used) != 0 || (reads_buckets_ && is_referenced(element));
  }
  void admit(List& pending);
  void rotate();
  // Each moves up to `wanted` elements to `taken`, and returns how many. Those that `shrink` gives
  // are on no list of entries any more, but the caller has yet to take them out of the table.
  u32 take_spare(u32 wanted, List& taken);
  u32 shrink(u32 wanted, List& taken);
  // For an entry that has left the table.
  void forget(u32 element);

 private:
  [[nodiscard]] bool is_referenced(u32 element) const;
  [[nodiscard]] u32 unused_from(u32 first, u32 most) const;
  [[nodiscard]] List& list_of(u32 element) const;
  void leave(u32 element);
  void enter(u32 element, Place place);
  void rotate_active();
  void rotate_inactive();
  u32 take_unused(List& from, u32 most, Place place, List& to);
  void clear_references();

  const hash::Table& table_;
  Ages& ages_;
  const u32 owner_;
  const u32 scan_limit_;
  const bool reads_buckets_;
  u32 unreferenced_count_ = 0;
  u32 unreferenced_[2 * kCommonBatch];  // Positions.
};

XB_INLINE Ages& ages_of(const hash::Table& table, u32 cpu) {
  return has_common_lists(table.map.shape) ? table.lru_header().common : table.lru_cpu(cpu).own;
}

// How many elements belong to one `Ages`.
XB_INLINE u32 share_of(const MapShape& shape) {
  return has_common_lists(shape) ? shape.max_entries : shape.max_entries / shape.cpus;
}

}  // namespace xb::runtime::lru
