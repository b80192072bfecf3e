#pragma once

#include "runtime/maps/shared.hpp"

// What an LRU map keeps beside its hash table: a header, a part for each CPU, and a node for each
// element. Element 0 stands for the end of a list.
namespace xb::runtime::lru {

enum Place : u8 { kNowhere, kInactive, kActive, kPending };

struct Node {
  u32 newer;
  u32 older;
  u32 position;  // Of its slot.
  u16 cpu;       // Whose list it is on.
  u8 place;
  u8 used;  // Since it entered that list.
};

struct List {
  u32 newest;
  u32 oldest;
  u32 size;
};

// The entries that may be evicted, and the elements that nobody has taken.
struct Ages {
  List inactive;
  List active;
  List spare;
  u32 rotation;  // Where the next scan of the inactive list starts.
  u32 fresh;     // How many elements have ever been taken.
};

// Aligned so that no two CPUs share a pair of cache lines.
struct alignas(2 * kCacheLine) Cpu {
  u32 lock;
  u32 inserting;    // The sign of a program that inserts without the lock.
  u32 next_vacant;  // The first of `batch` that is no entry yet.
  List batch;       // Its pending entries, and then its vacant elements.
  u32 steal_from;   // Counted from this CPU.
  Ages own;         // With BPF_F_NO_COMMON_LRU.
};

struct Header {
  // A writer was killed, and only the hash table is sound.
  alignas(2 * kCacheLine) u32 is_damaged;
  // Code of the first release may read the map. It sets a slot's `referenced` bit, and not `used`.
  u32 has_released_readers;
  // Rises between a key's move to another element and the reuse of the old one.
  alignas(2 * kCacheLine) u32 replacements;
  alignas(2 * kCacheLine) u32 lock;
  Ages common;
};

}  // namespace xb::runtime::lru
