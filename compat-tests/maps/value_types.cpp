#include "compat-tests/maps/value_types.hpp"

#include <bpf/btf.h>

namespace compat {
namespace {

struct Member {
  int type;
  u32 bit_offset;
  u32 bits = 0;
};

int add_members(::btf* blob, int id, std::initializer_list<Member> members) {
  char name[] = "a";
  for (const Member& member : members) {
    REQUIRE(btf__add_field(blob, name, member.type, member.bit_offset, member.bits) == 0);
    ++name[0];
  }
  return id;
}

}  // namespace

ValueTypes::ValueTypes() {
  ::btf* blob = btf__new_empty();
  const auto named = [&](const char* name, int id) {
    types.push_back({name, static_cast<u32>(id), static_cast<u32>(btf__resolve_size(blob, id))});
    return id;
  };
  const auto structure = [&](const char* name, u32 size, std::initializer_list<Member> members) {
    return named(name, add_members(blob, btf__add_struct(blob, name, size), members));
  };

  types.push_back({"void", 0, 4});
  const int integer = named("int", btf__add_int(blob, "int", 4, BTF_INT_SIGNED));
  const int wide = named("u64", btf__add_int(blob, "u64", 8, 0));
  const int byte = btf__add_int(blob, "u8", 1, 0);
  const int flag = btf__add_int(blob, "_Bool", 1, BTF_INT_BOOL);
  const int letter = btf__add_int(blob, "char", 1, BTF_INT_CHAR);
  named("alias", btf__add_typedef(blob, "alias", btf__add_const(blob, integer)));
  const int colour = btf__add_enum(blob, "colour", 4);
  btf__add_enum_value(blob, "RED", 1);
  named("enum", colour);
  structure("prefix", 8, {{integer, 0}, {integer, 32}});

  const int lock = structure("bpf_spin_lock", 4, {{integer, 0}});
  const int timer = structure("bpf_timer", 16, {{wide, 0}, {wide, 64}});
  const int locked = structure("locked", 12, {{integer, 0}, {lock, 32}, {integer, 64}});
  structure("timed", 32, {{integer, 0}, {timer, 64}, {wide, 192}});
  structure("locked_and_timed", 24, {{lock, 0}, {integer, 32}, {timer, 64}});
  structure("nested_lock", 16, {{integer, 0}, {locked, 32}});
  structure("two_locks", 24, {{locked, 0}, {locked, 96}});
  structure("lock_by_alias", 8, {{btf__add_typedef(blob, "lock_t", lock), 0}, {integer, 32}});
  structure("lock_and_bitfield", 16, {{locked, 0}, {integer, 96, 3}, {integer, 99, 2}});
  structure("lock_in_array", 8, {{btf__add_array(blob, integer, lock, 1), 0}, {integer, 32}});

  const int either =
      add_members(blob, btf__add_union(blob, "either", 4), {{integer, 0}, {byte, 0}});
  const int bytes = btf__add_array(blob, integer, byte, 4);
  const int text = btf__add_array(blob, integer, letter, 4);
  const int pair = btf__add_array(blob, integer, integer, 2);
  structure("motley", 40,
            {{wide, 0},
             {colour, 64},
             {either, 96},
             {bytes, 128},
             {text, 160},
             {pair, 192},
             {integer, 256, 5},
             {integer, 261, 11},
             {flag, 288},
             {letter, 296}});

  const int counter = btf__add_var(blob, "counter", BTF_VAR_GLOBAL_ALLOCATED, wide);
  const int limit = btf__add_var(blob, "limit", BTF_VAR_GLOBAL_ALLOCATED, integer);
  const int section = btf__add_datasec(blob, ".data", 12);
  btf__add_datasec_var_info(blob, counter, 0, 8);
  btf__add_datasec_var_info(blob, limit, 8, 4);
  named("section", section);
  named("variable", limit);

  u32 size = 0;
  const auto* raw = static_cast<const u8*>(btf__raw_data(blob, &size));
  btf = load_btf({raw, size});
  btf__free(blob);
}

ValueTypes::Type ValueTypes::operator[](const std::string& name) const {
  for (const Type& type : types) {
    if (name == type.name) return type;
  }
  throw std::out_of_range(name);
}

MapSpec ValueTypes::typed(MapSpec spec, const std::string& key, const std::string& value) const {
  if (key != "void") spec.key_size = (*this)[key].size;
  spec.value_size = (*this)[value].size;
  spec.btf = btf;
  spec.btf_key_type = (*this)[key].id;
  spec.btf_value_type = (*this)[value].id;
  return spec;
}

}  // namespace compat
