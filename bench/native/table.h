// The plainest tables that do a map's job for one thread: no locks, seeds, deletion or eviction.
#pragma once

#include <linux/bpf.h>
#include <stdbool.h>
#include <stddef.h>

#define INLINE static inline __attribute__((always_inline))

// Constants, where a program uses a table.
struct shape {
  __u32 type, key_size, value_size;
};

struct table {
  struct shape shape;
  __u32 capacity;  // Of a hash table, a power of two and at least twice max_entries.
  __u8* slots;     // An array's values; a hash table's tag, key and value; a trie's values.
  __u32* trie;     // IPv4, by 16, 8 and 8 bits. An entry is 0, a value's number, or TRIE_NODE | at.
  __u32 trie_size, values;
};

#define TRIE_NODE 0x80000000U

INLINE bool is_array(struct shape shape) {
  return shape.type == BPF_MAP_TYPE_ARRAY || shape.type == BPF_MAP_TYPE_PERCPU_ARRAY;
}

INLINE size_t padded(size_t size) { return (size + 7) & ~7UL; }
INLINE size_t value_offset(struct shape shape) { return padded(4 + shape.key_size); }
INLINE size_t slot_size(struct shape shape) {
  return value_offset(shape) + padded(shape.value_size);
}

// The key's slot, or the empty one where it belongs. Key sizes are multiples of four.
INLINE __u8* probe(const struct table* table, struct shape shape, const void* key) {
  __u64 hash = 0;
  for (__u32 at = 0; at < shape.key_size; at += 8) {
    __u64 word = 0;
    __builtin_memcpy(&word, key + at, shape.key_size - at < 8 ? 4 : 8);
    hash = (hash ^ hash >> 32 ^ word) * 0x9e3779b97f4a7c15;
  }
  for (__u32 index = hash >> __builtin_clzll(table->capacity - 1);; ++index) {
    __u8* slot = table->slots + (index & (table->capacity - 1)) * slot_size(shape);
    if (!*slot || __builtin_memcmp(slot + 4, key, shape.key_size) == 0) return slot;
  }
}

INLINE void* table_lookup(const struct table* table, struct shape shape, const void* key) {
  if (is_array(shape)) {
    __u32 index = *(const __u32*)key;
    return index < table->capacity ? table->slots + (size_t)index * shape.value_size : NULL;
  }
  if (shape.type == BPF_MAP_TYPE_LPM_TRIE) {
    const __u8* address = key + 4;
    __u32 entry = table->trie[address[0] << 8 | address[1]];
    if (entry & TRIE_NODE) entry = table->trie[entry - TRIE_NODE + address[2]];
    if (entry & TRIE_NODE) entry = table->trie[entry - TRIE_NODE + address[3]];
    return entry ? table->slots + entry * shape.value_size : NULL;
  }
  __u8* slot = probe(table, shape, key);
  return *slot ? slot + value_offset(shape) : NULL;
}

// Prefixes must arrive shortest first.
static inline void trie_insert(struct table* table, const __u8* key, __u32 value_number) {
  __u32 length = *(const __u32*)key, covered = 16;
  __u32 at = key[4] << 8 | key[5];
  for (; covered < length; covered += 8) {
    __u32 entry = table->trie[at];
    if (!(entry & TRIE_NODE)) {
      table->trie[at] = TRIE_NODE | table->trie_size;
      for (int child = 0; child < 256; ++child) table->trie[table->trie_size++] = entry;
    }
    at = table->trie[at] - TRIE_NODE + key[4 + covered / 8];
  }
  __u32 span = 1U << (covered - length);
  for (__u32 each = 0; each < span; ++each) table->trie[(at & -span) + each] = value_number;
}

INLINE long table_update(struct table* table, struct shape shape, const void* key,
                         const void* value) {
  void* place;
  if (is_array(shape)) {
    place = table_lookup(table, shape, key);
  } else if (shape.type == BPF_MAP_TYPE_LPM_TRIE) {
    trie_insert(table, key, ++table->values);
    place = table->slots + table->values * shape.value_size;
  } else {
    __u8* slot = probe(table, shape, key);
    *slot = 1;
    __builtin_memcpy(slot + 4, key, shape.key_size);
    place = slot + value_offset(shape);
  }
  __builtin_memcpy(place, value, shape.value_size);
  return 0;
}
