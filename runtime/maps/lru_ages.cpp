#include "runtime/maps/lru_ages.hpp"

#include <algorithm>
#include <iterator>
#include <span>

namespace xb::runtime::lru {

void Lists::move_oldest(List& from, u32 last, u32 count, List& to) const {
  if (count == 0) return;
  const u32 first = load(from.oldest);
  const u32 staying = load(node(last).newer);
  store(staying != 0 ? node(staying).older : from.newest, 0);
  store(from.oldest, staying);
  add(from.size, -static_cast<int>(count));

  const u32 newest = load(to.newest);
  store(node(last).newer, 0);
  store(node(first).older, newest);
  store(newest != 0 ? node(newest).newer : to.oldest, first);
  store(to.newest, last);
  add(to.size, static_cast<int>(count));
}

Sorter::Sorter(const hash::Table& table, u32 cpu)
    : Lists(table),
      table_(table),
      ages_(ages_of(table, cpu)),
      owner_(has_common_lists(table.map.shape) ? 0 : cpu),
      scan_limit_(has_common_lists(table.map.shape) ? kCommonBatch : kOwnBatch),
      reads_buckets_(load(table.lru_header().has_released_readers) != 0) {}

// Elements are reused in the order of their eviction, so neighbours on a list tend to be neighbours
// in memory. The second batch is for the next step, or for this one if another CPU comes first.
void Sorter::prefetch() const {
  constexpr u32 kNodesInLine = kCacheLine / sizeof(Node);
  const u32 oldest = load(ages_.inactive.oldest);
  const u32 rotation = load(ages_.rotation);
  for (u32 ahead = 0; ahead < 2 * scan_limit_; ahead += kNodesInLine) {
    __builtin_prefetch(&node(oldest + ahead));
    __builtin_prefetch(&node(rotation + ahead));
  }
}

bool Sorter::is_referenced(u32 element) const {
  const u32 position = load(node(element).position);
  return hash::Control(bucket_at(table_, position)).is_referenced(position % hash::kSlots);
}

XB_INLINE u32 Sorter::unused_from(u32 first, u32 most) const {
  if (reads_buckets_) return is_used(first) ? 0 : 1;
  return Lists(*this).unused_run(first, most);
}

List& Sorter::list_of(u32 element) const {
  return load(node(element).place) == kActive ? ages_.active : ages_.inactive;
}

void Sorter::leave(u32 element) {
  if (load(ages_.rotation) == element) store(ages_.rotation, load(node(element).newer));
  unlink(list_of(element), element);
}

// An entry always enters a list unused.
void Sorter::enter(u32 element, Place place) {
  store(node(element).place, place);
  push(list_of(element), element);
  if (!is_used(element)) return;
  store(node(element).used, 0);
  const u32 position = load(node(element).position);
  prefetch_to_write(&bucket_at(table_, position));
  unreferenced_[unreferenced_count_++] = position;
  if (reads_buckets_ || unreferenced_count_ == std::size(unreferenced_)) clear_references();
}

void Sorter::clear_references() {
  for (; unreferenced_count_ > 0; --unreferenced_count_) {
    const u32 position = unreferenced_[unreferenced_count_ - 1];
    clear_reference(bucket_at(table_, position), position % hash::kSlots);
  }
}

// Moves the oldest entries as long as they are unused, all at once. Returns how many.
u32 Sorter::take_unused(List& from, u32 most, Place place, List& to) {
  const u32 rotation = load(ages_.rotation);
  bool takes_rotation = false;
  u32 count = 0;
  u32 last = 0;
  u32 next = load(from.oldest);
  const Lists lists = *this;  // Stays in registers.
  while (count < most && next != 0) {
    const u32 run = unused_from(next, most - count);
    if (run == 0) break;
    takes_rotation |= rotation - next < run;
    for (Node& taken : std::span(&lists.node(next), run)) store(taken.place, place);
    count += run;
    last = next + run - 1;
    next = load(lists.node(last).newer);
  }
  if (takes_rotation) store(ages_.rotation, next);
  move_oldest(from, last, count, to);
  return count;
}

void Sorter::admit(List& pending) {
  for (u32 left = table_.map.shape.max_entries; left > 0; --left) {
    left -= take_unused(pending, left - 1, kInactive, ages_.inactive);
    const u32 element = load(pending.oldest);
    if (element == 0) break;
    unlink(pending, element);
    enter(element, is_used(element) ? kActive : kInactive);
  }
}

void Sorter::rotate() {
  if (load(ages_.inactive.size) < load(ages_.active.size)) rotate_active();
  rotate_inactive();
}

// The oldest active entries stay active only if they were used.
void Sorter::rotate_active() {
  for (u32 left = std::min(scan_limit_, load(ages_.active.size)); left > 0; --left) {
    const u32 element = load(ages_.active.oldest);
    leave(element);
    enter(element, is_used(element) ? kActive : kInactive);
  }
}

// Goes round the inactive list a stretch at a time, and makes the used entries active.
void Sorter::rotate_inactive() {
  const u32 stretch = std::min(scan_limit_, load(ages_.inactive.size));
  if (stretch == 0) return;
  u32 next = load(ages_.rotation);
  for (u32 scanned = 0; scanned < stretch;) {
    const u32 element = next != 0 ? next : load(ages_.inactive.oldest);
    const u32 unused = unused_from(element, stretch - scanned);
    scanned += std::max(unused, 1U);
    next = load(node(element + std::max(unused, 1U) - 1).newer);
    if (unused != 0) continue;
    leave(element);
    enter(element, kActive);
  }
  store(ages_.rotation, next);
}

u32 Sorter::take_spare(u32 wanted, List& taken) {
  const u32 share = share_of(table_.map.shape);
  for (u32 count = 0; count < wanted; ++count) {
    u32 element = load(ages_.spare.oldest);
    if (element != 0) {
      unlink(ages_.spare, element);
    } else if (const u32 fresh = load(ages_.fresh); fresh < share) {
      element = table_.first_element() + owner_ * share + fresh;
      store(ages_.fresh, fresh + 1);
    } else {
      return count;
    }
    push(taken, element);
  }
  return wanted;
}

// Takes unused entries from the old end; if there is none, one that is in use.
u32 Sorter::shrink(u32 wanted, List& taken) {
  u32 count = 0;
  for (u32 left = scan_limit_; left > 0; --left) {
    const u32 unused = take_unused(ages_.inactive, std::min(left, wanted - count), kNowhere, taken);
    count += unused;
    left -= unused;
    const u32 used = load(ages_.inactive.oldest);
    if (left == 0 || count == wanted || used == 0) break;
    leave(used);
    enter(used, kActive);
  }
  if (count != 0) return count;
  const u32 inactive = load(ages_.inactive.oldest);
  const u32 oldest = inactive != 0 ? inactive : load(ages_.active.oldest);
  if (oldest == 0) return 0;
  leave(oldest);
  store(node(oldest).place, kNowhere);
  push(taken, oldest);
  return 1;
}

void Sorter::forget(u32 element) {
  leave(element);
  store(node(element).place, kNowhere);
  push(ages_.spare, element);
}

}  // namespace xb::runtime::lru
