// Compiled after one of the workloads, which comes in by -include.
#include "bench/native/library.h"

#include <stdlib.h>
#include <sys/mman.h>

static struct table* table_of(void* map) { return *(struct table**)map; }

static void* allocate(size_t size) {
  void* memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) abort();
  madvise(memory, size, MADV_HUGEPAGE);
  return memory;
}

static void create(void* map, __u32 type, __u32 key_size, __u32 value_size, __u32 max_entries) {
  struct table* table = *(struct table**)map = allocate(sizeof(*table));
  table->shape = (struct shape){type, key_size, value_size};
  table->capacity =
      is_array(table->shape) ? max_entries : 1U << (33 - __builtin_clz(max_entries - 1));
  table->slots = allocate(table->capacity * slot_size(table->shape));
  if (type == BPF_MAP_TYPE_LPM_TRIE) {
    table->trie_size = 1 << 16;
    table->trie = allocate(sizeof(__u32) * (table->trie_size + 2UL * 256 * max_entries));
  }
}

static void update(void* map, const void* key, const void* value) {
  table_update(table_of(map), table_of(map)->shape, key, value);
}

static void for_each(void* map, void (*visit)(void*, const void*, const void*), void* context) {
  const struct table* table = table_of(map);
  for (__u32 index = 0; index < table->capacity; ++index) {
    const __u8* slot = table->slots + index * slot_size(table->shape);
    if (is_array(table->shape)) {
      visit(context, &index, table_lookup(table, table->shape, &index));
    } else if (*slot) {
      visit(context, slot + 4, slot + value_offset(table->shape));
    }
  }
}

static int run(struct xdp_md* ctx, __u32 repeat) {
  int verdict = XDP_ABORTED;
  while (repeat--) {
    verdict = workload(ctx);
    // Each packet is a new one: nothing may stay in a register for the next.
    asm volatile("" ::: "memory");
  }
  return verdict;
}

const struct native_library library = {create, update, for_each, run};
