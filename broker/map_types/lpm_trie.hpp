#pragma once

#include "broker/map_types/row.hpp"

namespace xb::broker {

inline Result<> check_lpm(const MapShape& shape) {
  constexpr u64 kLpmNodeOverhead = 24;
  constexpr u32 kLongestLpmAddress = 256;
  TRY(check_map_flags(shape, kCommonMapFlags | BPF_F_NO_PREALLOC));
  return require_that(shape.max_entries != 0 && has_flag(shape, BPF_F_NO_PREALLOC) &&
                      shape.key_size > sizeof(u32) &&
                      shape.key_size <= sizeof(u32) + kLongestLpmAddress && shape.value_size != 0 &&
                      shape.value_size <=
                          kLargestAllocation - kLongestLpmAddress - kLpmNodeOverhead);
}

constexpr MapTypeRow kLpmTrieType(
    {BPF_MAP_TYPE_LPM_TRIE, "lpm_trie", CAP_BPF, KeyBtf::structure},
    {.is_checked_late = true, .has_batches = true, .deletes_batches = true}, check_lpm);

}  // namespace xb::broker
