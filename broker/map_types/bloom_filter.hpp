#pragma once

#include "broker/map_types/row.hpp"
#include "runtime/maps/bloom.hpp"

namespace xb::broker {

inline Result<> check_bloom_value(const MapShape& shape) {
  return require_that(shape.value_size <= kLargestAllocation, E2BIG);
}

inline Result<> check_bloom_filter(const MapShape& shape) {
  constexpr u64 kMostProbes = 15;
  TRY(check_map_flags(shape, kCommonMapFlags | BPF_F_ZERO_SEED));
  return require_that(shape.max_entries != 0 && shape.key_size == 0 && shape.value_size != 0 &&
                      shape.extra <= kMostProbes);
}

struct BloomElements : Elements {
  using Elements::Elements;

  Result<> lookup(const u8* /*key*/, u8* value) const override {
    return from_runtime(runtime::bloom::peek(view(), value));
  }
  Result<> update(const u8* /*key*/, const u8* value) override {
    return from_runtime(runtime::bloom::push(view(), value, flags()));
  }
  Result<> erase(const u8* /*key*/) override { return fail(EOPNOTSUPP); }
  Result<> next_key(const u8* /*key*/, u8* /*next*/) const override { return fail(EOPNOTSUPP); }
};

constexpr MapTypeRow kBloomFilterType(
    {BPF_MAP_TYPE_BLOOM_FILTER, "bloom_filter", CAP_BPF, KeyBtf::absent},
    {.is_checked_late = true, .takes_extra = true, .looks_up_values = true}, check_bloom_filter,
    open_as<BloomElements>, check_bloom_value);

}  // namespace xb::broker
