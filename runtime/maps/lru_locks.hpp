#pragma once

#include "runtime/maps/lru.hpp"

// The locks of an LRU map. They are taken in this order: CPUs' by number; then either that of the
// common lists, or that of a key's home bucket and then of a bucket that has room.
namespace xb::runtime::lru {

// Its holder alone may add, replace or remove the keys of that hash, but for those being evicted.
XB_INLINE u32& key_lock(const hash::Table& table, u32 hash) {
  return table.bucket(table.home_of(hash)).elements[hash::kLruLockSlot];
}

// Holds the lists of one CPU, or the common ones for null.
class ListsLock {
 public:
  ListsLock(const hash::Table& table, Cpu* cpu);
  ListsLock(const ListsLock&) = delete;
  ListsLock& operator=(const ListsLock&) = delete;
  ~ListsLock() { release_lock(lock_); }

  // If not, leave the lists alone until `AllCpus` has rebuilt them.
  [[nodiscard]] bool is_sound() const { return is_sound_; }

 private:
  u32& lock_;
  bool is_sound_;
};

// Holds every CPU's lock, so that no eviction is under way, and makes the lists sound.
class AllCpus {
 public:
  explicit AllCpus(const hash::Table& table);
  AllCpus(const AllCpus&) = delete;
  AllCpus& operator=(const AllCpus&) = delete;
  ~AllCpus();

 private:
  const hash::Table& table_;
};

}  // namespace xb::runtime::lru
