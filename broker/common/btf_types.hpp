#pragma once

#include <bpf/btf.h>

#include <string_view>

#include "base/types.hpp"

// Reading BTF that a client wrote, whose ids and offsets may lead nowhere.
namespace xb::broker {

constexpr u32 kDeepestBtfNesting = 32;  // As in the kernel.

// Empty if there is none.
inline std::string_view btf_name_at(const ::btf* types, u32 offset) {
  const char* name = ::btf__name_by_offset(types, offset);
  return name != nullptr ? name : "";
}

inline std::string_view btf_name_of(const ::btf* types, const btf_type* type) {
  return type != nullptr ? btf_name_at(types, type->name_off) : "";
}

// The running kernel's, read once; null if it has none.
inline ::btf* kernel_types() {
  static ::btf* const types = ::btf__load_vmlinux_btf();
  return types;
}

// The type behind variables, typedefs and qualifiers, or null.
inline const btf_type* underlying_type(const ::btf* types, u32 id) {
  const btf_type* type = ::btf__type_by_id(types, id);
  for (u32 depth = 0;
       type != nullptr && (btf_is_mod(type) || btf_is_typedef(type) || btf_is_var(type)); ++depth) {
    type = depth < kDeepestBtfNesting ? ::btf__type_by_id(types, type->type) : nullptr;
  }
  return type;
}

}  // namespace xb::broker
