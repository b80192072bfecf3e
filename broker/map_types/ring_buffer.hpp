#pragma once

#include <bit>

#include "broker/map_types/row.hpp"

namespace xb::broker {

inline Result<> check_ring_buffer(const MapShape& shape) {
  TRY(check_map_flags(shape, BPF_F_NUMA_NODE | abi::kFlagRingOverwrite));
  TRY(require_that(shape.key_size == 0 && shape.value_size == 0 &&
                   std::has_single_bit(shape.max_entries) && shape.max_entries >= kPageSize));
  if (has_flag(shape, abi::kFlagRingOverwrite)) {
    return fail(EINVAL, "ring buffers with BPF_F_RB_OVERWRITE are not supported");
  }
  return {};
}

struct NoElements : Elements {
  using Elements::Elements;

  Result<> lookup(const u8* /*key*/, u8* /*value*/) const override { return fail(abi::kENOTSUPP); }
  Result<> update(const u8* /*key*/, const u8* /*value*/) override { return fail(abi::kENOTSUPP); }
  Result<> erase(const u8* /*key*/) override { return fail(abi::kENOTSUPP); }
  Result<> next_key(const u8* /*key*/, u8* /*next*/) const override { return fail(abi::kENOTSUPP); }
};

constexpr MapTypeRow kRingBufferType({BPF_MAP_TYPE_RINGBUF, "ringbuf", kAnyone, KeyBtf::any,
                                      Holds::records, Support::partial,
                                      "without BPF_F_RB_OVERWRITE"},
                                     {.twin = Twin::one_page, .is_checked_late = true},
                                     check_ring_buffer, open_as<NoElements>);

}  // namespace xb::broker
