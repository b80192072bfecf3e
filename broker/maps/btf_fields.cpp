#include "broker/maps/btf_fields.hpp"

#include <bpf/btf.h>

#include <algorithm>
#include <map>
#include <span>
#include <string_view>

#include "broker/common/btf_types.hpp"

namespace xb::broker {
namespace {

using runtime::kNoField;

constexpr std::string_view kForeignStructs[] = {
    "bpf_list_head", "bpf_list_node", "bpf_rb_root",  "bpf_rb_node",       "bpf_refcount",
    "bpf_wq",        "bpf_task_work", "bpf_rcu_head", "bpf_res_spin_lock",
};

bool has_size(const ::btf* types, u32 id, u32 size) {
  return underlying_type(types, id) != nullptr && btf__resolve_size(types, id) == size;
}

// Finds the special fields of each type once, however often it is nested.
class FieldFinder {
 public:
  explicit FieldFinder(const ::btf* types) : types_(types) {}

  const SpecialFields& fields_of(u32 id, u32 depth = 0) {
    const auto [known, is_new] = known_.try_emplace(id);
    if (is_new) known->second = search(id, depth);
    return known->second;
  }

 private:
  SpecialFields search(u32 id, u32 depth) {
    const btf_type* type = btf__type_by_id(types_, id);
    if (type == nullptr) return {};
    if (depth > kDeepestBtfNesting * kDeepestBtfNesting)
      return {.foreign = "type nested too deeply"};
    if (btf_is_ptr(type)) return {.foreign = is_kernel_pointer(*type) ? "kptr" : ""};
    if (btf_is_var(type)) return fields_of(type->type, depth + 1);
    if (btf_is_array(type)) return in_array(*btf_array(type), depth);
    if (btf_is_datasec(type)) return in_section(type, depth);
    if (btf_is_composite(type)) return in_struct(type, depth);
    // The kernel sees no lock or timer through a typedef or qualifier; to be safe, we see the rest.
    if (btf_is_mod(type) || btf_is_typedef(type)) {
      return {.foreign = fields_of(type->type, depth + 1).foreign};
    }
    return {};
  }

  [[nodiscard]] bool is_kernel_pointer(const btf_type& pointer) const {
    const btf_type* target = btf__type_by_id(types_, pointer.type);
    for (u32 depth = 0; target != nullptr && depth < kDeepestBtfNesting; ++depth) {
      if (!btf_is_mod(target) && !btf_is_typedef(target)) break;
      const std::string_view tag = btf_is_type_tag(target) ? btf_name_of(types_, target) : "";
      if (tag.find("kptr") != std::string_view::npos || tag == "uptr") return true;
      target = btf__type_by_id(types_, target->type);
    }
    return false;
  }

  SpecialFields in_array(const struct btf_array& array, u32 depth) {
    if (array.nelems == 0) return {};
    SpecialFields fields = fields_of(array.type, depth + 1);
    fields.malformed |= array.nelems > 1 &&
                        (fields.spin_lock_offset != kNoField || fields.timer_offset != kNoField);
    return fields;
  }

  SpecialFields in_section(const btf_type* section, u32 depth) {
    SpecialFields fields;
    for (const btf_var_secinfo& variable :
         std::span(btf_var_secinfos(section), btf_vlen(section))) {
      merge(fields, fields_of(variable.type, depth + 1), variable.offset);
    }
    return fields;
  }

  SpecialFields in_struct(const btf_type* type, u32 depth) {
    const std::string_view name = btf_name_of(types_, type);
    // The value itself is never the field.
    if (depth > 0 && name == "bpf_spin_lock") {
      return {.spin_lock_offset = type->size == sizeof(bpf_spin_lock) ? 0 : kNoField};
    }
    if (depth > 0 && name == "bpf_timer") {
      return {.timer_offset = type->size == sizeof(bpf_timer) ? 0 : kNoField};
    }
    if (depth > 0 && std::count(std::begin(kForeignStructs), std::end(kForeignStructs), name) > 0) {
      return {.foreign = std::string(name)};
    }
    SpecialFields fields;
    for (u32 index = 0; index < btf_vlen(type); ++index) {
      const u32 bit_offset = btf_member_bit_offset(type, index);
      fields.malformed |= bit_offset % 8 != 0;
      merge(fields, fields_of(btf_members(type)[index].type, depth + 1), bit_offset / 8);
    }
    return fields;
  }

  static void merge(SpecialFields& whole, const SpecialFields& part, u32 offset) {
    const auto place = [&](i32& field, i32 within_part, u32 alignment) {
      if (within_part == kNoField || (offset + within_part) % alignment != 0) return;
      whole.malformed |= field != kNoField;
      field = static_cast<i32>(offset + within_part);
    };
    place(whole.spin_lock_offset, part.spin_lock_offset, alignof(bpf_spin_lock));
    place(whole.timer_offset, part.timer_offset, alignof(bpf_timer));
    whole.malformed |= part.malformed;
    if (whole.foreign.empty()) whole.foreign = part.foreign;
  }

  const ::btf* types_;
  std::map<u32, SpecialFields> known_;
};

bool fits(i32 offset, u64 size, u32 value_size) {
  return offset == kNoField || (offset >= 0 && offset + size <= value_size);
}

// Such as the lock and the timer of one union.
bool overlap(const SpecialFields& fields) {
  return fields.spin_lock_offset != kNoField && fields.timer_offset != kNoField &&
         static_cast<u32>(fields.spin_lock_offset - fields.timer_offset) < sizeof(bpf_timer);
}

bool is_index_type(const btf_type* type) {
  return btf_is_int(type) && btf_int_bits(type) == 32 && btf_int_offset(type) == 0;
}

}  // namespace

Result<SpecialFields> inspect_btf(const ::btf* types, const MapType& type,
                                  const runtime::MapShape& shape, u32 key_type_id,
                                  u32 value_type_id) {
  const bool key_is_optional = type.key_btf != MapType::KeyBtf::any;
  if (key_type_id != 0 ? !has_size(types, key_type_id, shape.key_size) : !key_is_optional) {
    return fail(EINVAL);
  }
  if (!has_size(types, value_type_id, shape.value_size)) return fail(EINVAL);

  const int value_id = btf__resolve_type(types, value_type_id);
  const btf_type* value = underlying_type(types, value_type_id);
  if (!btf_is_composite(value) && !btf_is_datasec(value)) return SpecialFields{};
  SpecialFields fields = FieldFinder(types).fields_of(value_id);
  if (fields.malformed || overlap(fields) ||
      !fits(fields.spin_lock_offset, sizeof(bpf_spin_lock), shape.value_size) ||
      !fits(fields.timer_offset, sizeof(bpf_timer), shape.value_size)) {
    return SpecialFields{.foreign = fields.foreign, .malformed = true};
  }
  return fields;
}

Result<> check_special_fields(const SpecialFields& fields, const MapType& type, u32 flags) {
  if (!fields.any()) return {};
  if ((flags & (BPF_F_RDONLY_PROG | BPF_F_WRONLY_PROG)) != 0) return fail(EACCES);

  if (fields.spin_lock_offset != kNoField && !type.takes_spin_lock) return fail(EOPNOTSUPP);
  if (fields.timer_offset != kNoField && !type.takes_timer) return fail(EOPNOTSUPP);
  return {};
}

Result<> check_key_btf(const ::btf* types, const MapType& type, const runtime::MapShape& shape,
                       u32 key_type_id, u32 value_type_id) {
  const btf_type* key = key_type_id != 0 ? underlying_type(types, key_type_id) : nullptr;
  const bool is_global_data = type.is_one_block && shape.max_entries == 1 &&
                              btf_is_datasec(underlying_type(types, value_type_id));
  bool suits = true;
  switch (type.key_btf) {
    case MapType::KeyBtf::any:
      break;
    case MapType::KeyBtf::integer:
      suits = key != nullptr ? is_index_type(key) : is_global_data;
      break;
    case MapType::KeyBtf::structure:
      suits = key != nullptr && btf_is_struct(key);
      break;
    case MapType::KeyBtf::absent:
      suits = key == nullptr;
      break;
    case MapType::KeyBtf::no_btf:
      return fail(abi::kENOTSUPP);
  }
  if (!suits) return fail(EINVAL);
  return {};
}

}  // namespace xb::broker
