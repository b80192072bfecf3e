#pragma once

#include "runtime/maps/lpm_trie.hpp"

// Longest-prefix-match maps. A key is a u32 length in bits and then the address. What can fail
// returns 0 or a negative errno.
namespace xb::runtime::lpm {

extern "C" {
// `lookup`, for when a writer has got in its way.
u8* xb_lpm_search(const Map* map, const void* key);
int xb_lpm_update(const Map* map, const Update* update);
int xb_lpm_erase(const Map* map, const void* key);
}

// The result stands only if the trie's generation has not risen meanwhile.
XB_INLINE u8* try_lookup(const Trie& trie, const void* key) {
  const u32 length = read_unaligned<u32>(key);
  if (length > trie.layout.address_bits) return nullptr;
  Address address;
  trie.read_key(key, address);
  const Link link = trie.match(address, length);
  if (link == 0) return nullptr;
  return trie.value_of(trie.prefix(link), load(trie.prefix(link).current_value));
}

XB_INLINE u8* lookup(const Map& map, const void* key) {
  const Trie trie(map);
  const u32 generation = load(trie.header().generation);
  u8* value = try_lookup(trie, key);
  if (load(trie.header().generation) == generation) [[likely]] {
    return value;
  }
  Scratch scratch;
  return xb_lpm_search(&map, scratch.hold(key, sizeof(u32) + trie.layout.address_size));
}

// A copy of the value that `lookup` finds, never mixed with another.
int read(const Map& map, const void* key, void* value);
// In the kernel's order: from left to right, each prefix after those that it covers. The first
// key if `key` is null or absent.
int next_key(const Map& map, const void* key, void* next);

}  // namespace xb::runtime::lpm
