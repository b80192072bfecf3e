#pragma once

#include "broker/map_types/row.hpp"
#include "runtime/maps/hash.hpp"

namespace xb::broker {

inline Result<> check_hash(const MapShape& shape) {
  constexpr u64 kHashElementOverhead = 48;
  const u32 own_lists = is_lru(shape) ? BPF_F_NO_COMMON_LRU : 0;
  TRY(check_map_flags(shape, kCommonMapFlags | BPF_F_NO_PREALLOC | BPF_F_ZERO_SEED | own_lists));
  TRY(require_that(!is_lru(shape) || !has_flag(shape, BPF_F_NO_PREALLOC), abi::kENOTSUPP));
  const bool spreads_over_cpus = is_per_cpu(shape) || has_flag(shape, BPF_F_NO_COMMON_LRU);
  TRY(require_that(!spreads_over_cpus || !has_flag(shape, BPF_F_NUMA_NODE)));
  TRY(require_that(shape.max_entries != 0 && shape.key_size != 0 && shape.value_size != 0));
  const u64 element_size = kHashElementOverhead + shape.key_size + shape.value_size;
  return require_that(element_size < kLargestAllocation && shape.max_entries <= kMostHashEntries &&
                          (!is_per_cpu(shape) || shape.value_size <= kLargestPerCpuValue),
                      E2BIG);
}

struct HashElements : Elements {
  using Elements::Elements;

  Result<> take(const u8* key, u8* value) override {
    return from_runtime(runtime::hash::take(view(), key, slice(), value, flags()));
  }
};

constexpr MapTypeRow hash_type(MapTypeBasics basics, MapTypeTraits traits = {}) {
  traits.guards_zero_seed = traits.is_printable = true;
  traits.has_batches = traits.deletes_batches = traits.takes_batches = true;
  return {basics, traits, check_hash, open_as<HashElements>};
}

constexpr MapTypeRow kHashType =
    hash_type({BPF_MAP_TYPE_HASH, "hash"}, {.takes_spin_lock = true, .takes_timer = true});
constexpr MapTypeRow kPerCpuHashType = hash_type({BPF_MAP_TYPE_PERCPU_HASH, "percpu_hash"});
constexpr MapTypeRow kLruHashType =
    hash_type({BPF_MAP_TYPE_LRU_HASH, "lru_hash", CAP_BPF}, {.takes_timer = true});
constexpr MapTypeRow kLruPerCpuHashType =
    hash_type({BPF_MAP_TYPE_LRU_PERCPU_HASH, "lru_percpu_hash", CAP_BPF});

}  // namespace xb::broker
