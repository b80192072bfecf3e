#include "runtime/maps/prefetch.hpp"

#include "runtime/execution.hpp"
#include "runtime/maps/lru.hpp"
#include "runtime/network/shortcuts.hpp"
#include "runtime/xdp_frame.hpp"

namespace xb::runtime {
namespace {

XB_INLINE const hash::Bucket& bucket_by_offset(const hash::Table& table, u64 offset) {
  return *at<hash::Bucket>(table.memory, table.layout.buckets_offset + offset);
}

XB_INLINE void note(HintRow& hints, u64 frame, u32 element, u32 bucket, u32 slot) {
  hints.elements[frame] = element;
  hints.buckets[frame] = bucket;
  hints.slots[frame] = slot;
}

XB_INLINE const u8* value_of(const hash::Table& table, u32 element, u32 cpu) {
  const u8* value = table.cell(element).of(cpu);
  if (value == nullptr) __builtin_unreachable();  // Spares the caller its own check.
  return value;
}

XB_INLINE void prefetch_element(const hash::Table& table, const Probe& probe, u32 cpu,
                                HintRow& hints) {
  const auto [hash, offset] = probe.hashed;
  const u64 frame = probe.frame_index;
  const hash::Bucket& bucket = bucket_by_offset(table, offset);
  const u32 candidates = hash::slots_tagged_for(hash::load_tags(bucket), hash);
  if (candidates == 0) [[unlikely]] {
    // An LRU map's next step is mostly to insert the key.
    if (table.tracks_use) __builtin_prefetch(&bucket, 1);
    const hash::Control control(bucket);
    const bool is_full = table.tracks_use && lru::vacant_slot(control) == hash::kLruLockSlot;
    if (is_full || control.overflowed(hash)) __builtin_prefetch(&bucket + 1);
    hints.elements[frame] = HintRow::kNone;
    return;
  }
  // Tags match by chance too.
  for (u32 others = candidates & (candidates - 1); __builtin_expect(others != 0, 0);
       others &= others - 1) {
    __builtin_prefetch(table.key(load(bucket.elements[__builtin_ctz(others)])));
  }
  const u32 slot = __builtin_ctz(candidates);
  const u32 element = load(bucket.elements[slot]);
  // No address is too wild to prefetch.
  __builtin_prefetch(table.key(element));
  if (is_per_cpu(table.map.shape) || kCacheLine % table.layout.key_step != 0) {
    const u64 used = std::min<u64>(table.map.shape.value_size, kCacheLine);
    __builtin_prefetch(table.cell(element).of(cpu) + used - 1);
  }
  note(hints, frame, element, offset, slot);
}

}  // namespace

extern "C" {

void xb_prefetch_first(Execution* execution, const Map* map, const void* key, Probe* probe) {
  if (structure_of(map->shape) == Structure::array) {
    __builtin_prefetch(array::cell_at(*map, read_unaligned<u32>(key)).of(execution->cpu));
  } else if (structure_of(map->shape) == Structure::hash) {
    const hash::Table table(*map);
    const u32 hash = table.hash_of(key);
    const u32 offset = table.home_of(hash) * sizeof(hash::Bucket);
    probe->hashed = {hash, offset};
    __builtin_prefetch(&bucket_by_offset(table, offset));
  } else {
    std::memcpy(probe->key, key, map->shape.key_size);
    lpm::prefetch(*map, key, 0);
  }
}

// The steps count from 1.
void xb_prefetch_next(Execution* execution, const Map* map, const Probe* probe, u32 step,
                      HintRow* hints) {
  if (structure_of(map->shape) == Structure::hash) {
    prefetch_element(hash::Table(*map), *probe, execution->cpu, *hints);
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
const void* xb_scout_lookup(Execution* execution, const Map* map, const void* key, HintRow* hints,
                            u64 frame) {
  const hash::Table table(*map);
  const u32 hash = table.hash_of(key);
  const u32 home = table.home_of(hash);
  const hash::Bucket& bucket = table.bucket(home);
  for (u32 left = hash::slots_tagged_for(hash::load_tags(bucket), hash); left != 0;
       left &= left - 1) {
    const u32 slot = __builtin_ctz(left);
    const u32 element = load(bucket.elements[slot]);
    if (element < table.layout.elements && equal_words(table.key(element), key, table.key_size))
        [[likely]] {
      note(*hints, frame, element, home * sizeof(hash::Bucket), slot);
      return value_of(table, element, execution->cpu);
    }
  }
  hints->elements[frame] = HintRow::kNone;
  return nullptr;
}

// What a lookup would return, if the hint leads to the key and there is no use to record. Else
// null. The value's address rests on the hint alone, so the CPU need not wait for the checks.
const void* xb_follow_hint(Execution* execution, const Map* map, const void* key, u32 number) {
  const hash::Table table(*map);
  const HintRow& hints = (*execution->hints)[number];
  const u64 frame = execution->frame_index;
  const u32 element = hints.elements[frame];
  if (element >= table.layout.elements ||
      hints.buckets[frame] >= u64{table.layout.buckets} * sizeof(hash::Bucket)) [[unlikely]] {
    return nullptr;
  }
  // On x86-64 a volatile read is as ordered as `load`, and it folds into a comparison.
  const volatile hash::Bucket& bucket = bucket_by_offset(table, hints.buckets[frame]);
  const u32 slot = hints.slots[frame];
  if (bucket.tags[slot] == 0 || bucket.elements[slot] != element ||
      !equal_words(table.key(element), key, table.key_size) ||
      (table.tracks_use && (bucket.referenced >> slot & 1) == 0)) [[unlikely]] {
    return nullptr;
  }
  return value_of(table, element, execution->cpu);
}

}  // extern "C"

}  // namespace xb::runtime
