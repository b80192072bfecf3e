#include "runtime/maps/prefetch.hpp"

#include "runtime/execution.hpp"
#include "runtime/maps/lru.hpp"
#include "runtime/network/shortcuts.hpp"
#include "runtime/xdp_frame.hpp"

namespace xb::runtime {
namespace {

constexpr u32 kSlotBits = 4;

XB_INLINE const u8* value_of(const hash::Table& table, u32 element, u32 cpu) {
  const u8* value = table.cell(element).of(cpu);
  if (value == nullptr) __builtin_unreachable();  // Spares the caller its own check.
  return value;
}

XB_INLINE Hint prefetch_element(const hash::Table& table, u32 hash, u32 cpu) {
  const u32 home = table.home_of(hash);
  const hash::Bucket& bucket = table.bucket(home);
  const u32 candidates = hash::Control(bucket).tagged(hash::tag_of(hash));
  if (candidates == 0) {
    // An LRU map's next step is mostly to insert the key.
    const hash::Control control(bucket);
    const bool is_full = table.tracks_use && lru::vacant_slot(control) == hash::kLruLockSlot;
    if (is_full || control.overflowed(hash)) __builtin_prefetch(&bucket + 1);
    return {};
  }
  const u32 slot = __builtin_ctz(candidates);
  const u32 element = load(bucket.elements[slot]);
  // An element may lie across two cache lines. No address is too wild to prefetch.
  const u64 used = std::min<u64>(table.map.shape.value_size, kCacheLine);
  __builtin_prefetch(table.key(element));
  __builtin_prefetch(table.cell(element).of(cpu) + used - 1);
  return {element, home << kSlotBits | slot};
}

}  // namespace

extern "C" {

void xb_prefetch_first(Execution* execution, const Map* map, const void* key, Probe* probe) {
  if (structure_of(map->shape) == Structure::array) {
    __builtin_prefetch(array::cell_at(*map, read_unaligned<u32>(key)).of(execution->cpu));
  } else if (structure_of(map->shape) == Structure::hash) {
    const hash::Table table(*map);
    probe->hash = table.hash_of(key);
    __builtin_prefetch(&table.bucket(table.home_of(probe->hash)));
  } else {
    std::memcpy(probe->key, key, map->shape.key_size);
    lpm::prefetch(*map, key, 0);
  }
}

// The steps count from 1.
void xb_prefetch_next(Execution* execution, const Map* map, const Probe* probe, u32 step,
                      Hint* hint) {
  if (structure_of(map->shape) == Structure::hash) {
    *hint = prefetch_element(hash::Table(*map), probe->hash, execution->cpu);
  } else {
    lpm::prefetch(*map, probe->key, step);
  }
}

void xb_prefetch_route(Execution* /*execution*/, const XdpFrame* frame,
                       const bpf_fib_lookup* params, i32 size) {
  // The verifier has checked only `size` bytes.
  if (size < static_cast<i32>(sizeof(*params))) return;
  if (frame->network != nullptr) fib::prefetch_route(*frame->network, *params);
}

// A scout's lookup in a hash map, which never counts as a use. It misses a key that has left its
// home bucket, as the verifier allows.
const void* xb_scout_lookup(Execution* execution, const Map* map, const void* key, Hint* hint) {
  const hash::Table table(*map);
  const u32 hash = table.hash_of(key);
  const u32 home = table.home_of(hash);
  const hash::Bucket& bucket = table.bucket(home);
  for (u32 left = hash::Control(bucket).tagged(hash::tag_of(hash)); left != 0; left &= left - 1) {
    const u32 slot = __builtin_ctz(left);
    const u32 element = load(bucket.elements[slot]);
    if (element < table.layout.elements && equal_words(table.key(element), key, table.key_size))
        [[likely]] {
      *hint = {element, home << kSlotBits | slot};
      return value_of(table, element, execution->cpu);
    }
  }
  *hint = {};
  return nullptr;
}

// What a lookup would return, if the hint leads to the key and there is no use to record. Else
// null. The value's address rests on the hint alone, so the CPU need not wait for the checks.
const void* xb_follow_hint(Execution* execution, const Map* map, const void* key, u32 number) {
  const hash::Table table(*map);
  const Hint hint = execution->hints[number][execution->frame_index];
  const u32 home = hint.place >> kSlotBits;
  const u32 slot = hint.place % (1U << kSlotBits);
  if (hint.element - 1 >= table.layout.elements - 1 || home >= table.layout.buckets) return nullptr;
  const hash::Bucket& bucket = table.bucket(home);
  if (load(bucket.tags[slot]) == 0 || load(bucket.elements[slot]) != hint.element ||
      !equal_words(table.key(hint.element), key, table.key_size) ||
      (table.tracks_use && (load(bucket.referenced) >> slot & 1) == 0)) [[unlikely]] {
    return nullptr;
  }
  return value_of(table, hint.element, execution->cpu);
}

}  // extern "C"

}  // namespace xb::runtime
