#pragma once

#include "broker/map_types/hash.hpp"
#include "broker/map_types/reference_elements.hpp"

namespace xb::broker {

inline bool matches_template(const Map& map, const MapDefinition& pattern) {
  const MapShape& left = map.shape();
  const MapShape& right = pattern.shape;
  const bool size_counts = map.type().has_size_built_in && !has_flag(left, BPF_F_INNER_MAP);
  return left.type == right.type && left.key_size == right.key_size &&
         left.value_size == right.value_size && left.flags == right.flags &&
         left.spin_lock_offset == right.spin_lock_offset &&
         left.timer_offset == right.timer_offset &&
         map.definition().why_unsupported.empty() == pattern.why_unsupported.empty() &&
         (!size_counts || left.max_entries == right.max_entries);
}

template <bool kIsArray>
struct InnerMapElements : ReferenceElements {
  using ReferenceElements::ReferenceElements;

  Result<> set(const u8* key, const u8* value) override {
    if (kIsArray) TRY(require_that(flags() == BPF_ANY));
    if (kIsArray) TRY(check_index(key));
    const std::shared_ptr<Map> inner = TRY(request_.object<Map>(number_in(value)));
    TRY(require_that(matches_template(*inner, *map().inner())));
    TRY(targets_.publisher.publish(*inner));
    return store(key, {.object = inner}, flags());
  }
};

inline Result<> check_hash_of_maps(const MapShape& shape) {
  return shape.value_size == sizeof(u32) ? check_hash(shape) : fail(EINVAL);
}

constexpr MapTypeRow kArrayOfMapsType({BPF_MAP_TYPE_ARRAY_OF_MAPS, "array_of_maps", kAnyone,
                                       KeyBtf::no_btf, Holds::maps},
                                      {.has_batches = true}, check_fd_array,
                                      open_as<InnerMapElements<true>>);

constexpr MapTypeRow kHashOfMapsType(
    {BPF_MAP_TYPE_HASH_OF_MAPS, "hash_of_maps", kAnyone, KeyBtf::no_btf, Holds::maps},
    {.guards_zero_seed = true, .has_batches = true, .deletes_batches = true, .takes_batches = true},
    check_hash_of_maps, open_as<InnerMapElements<false>>);

}  // namespace xb::broker
