#include "runtime/maps/prefetch.hpp"

#include "runtime/execution.hpp"

namespace xb::runtime {

// What a scout does before each lookup. Returns 0 if it may go on to the lookup itself, which in an
// LRU map would count as a use.
extern "C" u64 xb_map_prefetch(Execution* execution, const Map* map, const void* key,
                               PrefetchStep step) {
  if (!is_worth_prefetching(map->shape) && !is_lru(map->shape)) return 0;
  const hash::Table table(*map);
  const u32 hash = table.hash_of(key);
  const hash::Bucket& bucket = table.bucket(table.home_of(hash));
  if (step == PrefetchStep::bucket) {
    __builtin_prefetch(&bucket);
  } else if (const u32 candidates = hash::Control(bucket).tagged(hash::tag_of(hash))) {
    const u32 element = table.checked(load(bucket.elements[__builtin_ctz(candidates)]));
    __builtin_prefetch(table.key(element));
    __builtin_prefetch(table.cell(element).of(execution->cpu));
  }
  return 1;
}

}  // namespace xb::runtime
