#pragma once

#include "runtime/maps/lpm_trie.hpp"

// Longest-prefix-match maps. A key is a u32 length in bits and then the address. What can fail
// returns 0 or a negative errno.
namespace xb::runtime::lpm {

extern "C" {
// `lookup`, for when a writer has got in its way or the values lie elsewhere.
u8* xb_lpm_find(const Map* map, const void* key);
int xb_lpm_update(const Map* map, const Update* update);
int xb_lpm_erase(const Map* map, const void* key);
}

// What a search found: an entry of a direct table, or else a prefix, or neither.
struct Found {
  u32 entry = 0;
  Link prefix = 0;
};

// The result stands only if the trie's generation has not risen meanwhile.
XB_INLINE Found search(const Trie& trie, const void* key) {
  const u32 length = read_unaligned<u32>(key);
  if (length > trie.layout.address_bits) return {};
  Address address;
  trie.read_key(key, address);
  Link link = 0;
  u32 bits = trie.layout.root_bits;
  if (length == trie.layout.address_bits && trie.is_direct()) {
    const u32 entry = trie.direct_entry(address);
    if (entry < kGoesDeeper) [[likely]] {
      return {.entry = entry};
    }
    link = entry - kGoesDeeper;
    bits = kDirectBits;
  } else {
    link = trie.root_link(address);
  }
  return {.prefix = trie.match_from(link, bits, address, length)};
}

XB_INLINE u8* try_lookup(const Trie& trie, const void* key) {
  const Found found = search(trie, key);
  if (found.prefix != 0) return trie.value_of(found.prefix);
  return trie.names_value(found.entry) ? trie.value_named(found.entry) : nullptr;
}

XB_INLINE u32 try_lookup_number(const Trie& trie, const void* key) {
  const Found found = search(trie, key);
  return found.prefix != 0 ? load(*at<u32>(trie.value_of(found.prefix), 0)) : found.entry;
}

// kGoesDeeper where the direct tables have no answer. Any other stands by itself, since they follow
// no links.
XB_INLINE u32 direct_answer(const Trie& trie, const void* key) {
  if (read_unaligned<u32>(key) != trie.layout.address_bits || !trie.is_direct()) [[unlikely]]
    return kGoesDeeper;
  Address address;
  trie.read_key(key, address);
  return trie.direct_entry(address);
}

XB_INLINE u8* lookup(const Map& map, const void* key) {
  const Trie trie(map, false);
  const u32 entry = direct_answer(trie, key);
  if (trie.layout.suits_direct && trie.names_value(entry)) [[likely]] {
    u8* value = trie.value_named(entry);
    if (value == nullptr) __builtin_unreachable();  // Spares the program its own check.
    return value;
  }
  if (entry == 0) return nullptr;
  const u32 generation = load(trie.header().generation);
  if (!trie.layout.suits_direct || !is_flat(map)) [[likely]] {
    u8* value = try_lookup(trie, key);
    if (load(trie.header().generation) == generation) [[likely]] {
      return value;
    }
  }
  Scratch scratch;
  return xb_lpm_find(&map, scratch.hold(key, sizeof(u32) + trie.layout.address_size));
}

// `lookup_number`, for when a writer has got in its way.
u32 find_number(const Map& map, const void* key);

// Stands for `lookup` in a map with kHoldsNumbers. 0 if no prefix matches, and also if a writer
// gets in the way, which sets `is_disturbed`.
XB_INLINE u32 glance_at_number(const Map& map, const void* key, bool& is_disturbed) {
  const Trie trie(map, false);
  if (const u32 entry = direct_answer(trie, key); entry < kGoesDeeper) [[likely]] {
    return entry;
  }
  const u32 generation = load(trie.header().generation);
  const u32 number = try_lookup_number(trie, key);
  is_disturbed = load(trie.header().generation) != generation;
  return is_disturbed ? 0 : number;
}

XB_INLINE u32 lookup_number(const Map& map, const void* key) {
  bool is_disturbed = false;
  const u32 number = glance_at_number(map, key, is_disturbed);
  return is_disturbed ? find_number(map, key) : number;
}

// How many times a lookup in a large trie of this shape waits for memory, at least.
XB_INLINE u32 prefetch_steps(const MapShape& shape) {
  return Layout(shape, false).suits_direct ? 2 : 3;
}

// Asks for what `lookup` will read next, once the earlier steps have brought theirs.
XB_INLINE void prefetch(const Map& map, const void* key, u32 step) {
  const Trie trie(map, false);
  Address address;
  trie.read_key(key, address);
  Link link = 0;
  u32 bits = trie.layout.root_bits;
  if (trie.is_direct()) [[likely]] {
    if (step == 0) return __builtin_prefetch(&trie.direct_slot(address, kDirectBits));
    // The short prefixes are too few to miss the cache.
    const u32 entry = load(trie.direct_slot(address, kDirectBits));
    if (entry < kGoesDeeper) [[likely]]
      return __builtin_prefetch(trie.value_named(entry));
    link = entry - kGoesDeeper;
    bits = kDirectBits;
  } else {
    link = trie.root_link(address);
    // The first levels stay in the cache.
    for (u32 levels = 2 * step + 2; levels > 0 && trie.leads_deeper(link, bits); --levels) {
      bits = trie.start_of(link) + kDigitBits;
      link = trie.step_down(link, address);
    }
  }
  if (is_node(link)) return __builtin_prefetch(&trie.node(link));
  __builtin_prefetch(&trie.prefix(link));
  __builtin_prefetch(trie.value_of(link, 0));
}

// A copy of the value that `lookup` finds, never mixed with another.
int read(const Map& map, const void* key, void* value);
// In the kernel's order: from left to right, each prefix after those that it covers. The first
// key if `key` is null or absent.
int next_key(const Map& map, const void* key, void* next);

// Gives the map the form kFlat, for good. That moves the values of a layout that suits direct
// tables, so no program may be running on such a map.
void flatten(const Map& map);

}  // namespace xb::runtime::lpm
