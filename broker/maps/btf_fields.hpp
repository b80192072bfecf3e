#pragma once

#include <string>

#include "base/result.hpp"
#include "broker/maps/type.hpp"
#include "runtime/maps/map.hpp"

struct btf;

namespace xb::broker {

// The members of a value to which BPF gives a meaning.
struct SpecialFields {
  i32 spin_lock_offset = runtime::kNoField;
  i32 timer_offset = runtime::kNoField;
  std::string foreign;  // The name of one that we do not support, such as a kernel pointer.
  // The kernel ignores all of them in a value with two of a kind, or with a bitfield.
  bool malformed = false;

  [[nodiscard]] bool any() const {
    return spin_lock_offset != runtime::kNoField || timer_offset != runtime::kNoField ||
           !foreign.empty();
  }
};

// EINVAL unless the types have the sizes of the map's key and value. A key's type id may be 0.
Result<SpecialFields> inspect_btf(const ::btf* types, const MapType& type,
                                  const runtime::MapShape& shape, u32 key_type_id,
                                  u32 value_type_id);

// Whether a map of this type may have these fields, and a key of that type.
Result<> check_special_fields(const SpecialFields& fields, const MapType& type, u32 flags);
Result<> check_key_btf(const ::btf* types, const MapType& type, const runtime::MapShape& shape,
                       u32 key_type_id, u32 value_type_id);

}  // namespace xb::broker
