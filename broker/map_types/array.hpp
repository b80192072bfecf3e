#pragma once

#include <limits>

#include "broker/map_types/row.hpp"

namespace xb::broker {

inline Result<> check_array(const MapShape& shape) {
  TRY(check_indexed(shape, kCommonMapFlags | BPF_F_MMAPABLE | BPF_F_INNER_MAP));
  return require_that(shape.value_size <= std::numeric_limits<i32>::max(), E2BIG);
}

inline Result<> check_per_cpu_array(const MapShape& shape) {
  TRY(check_indexed(shape, kFdAccessFlags | kProgramAccessFlags));
  return require_that(shape.value_size <= kLargestPerCpuValue, E2BIG);
}

constexpr MapTypeRow kArrayType({BPF_MAP_TYPE_ARRAY, "array", kAnyone, KeyBtf::integer},
                                {.twin = Twin::mostly_any_size,
                                 .takes_spin_lock = true,
                                 .takes_timer = true,
                                 .has_size_built_in = true,
                                 .is_one_block = true,
                                 .is_printable = true,
                                 .has_batches = true},
                                check_array);

constexpr MapTypeRow kPerCpuArrayType({BPF_MAP_TYPE_PERCPU_ARRAY, "percpu_array", kAnyone,
                                       KeyBtf::integer},
                                      {.twin = Twin::mostly_any_size,
                                       .has_size_built_in = true,
                                       .is_printable = true,
                                       .has_batches = true},
                                      check_per_cpu_array);

}  // namespace xb::broker
