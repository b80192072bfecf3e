#pragma once

#include <optional>
#include <string>
#include <type_traits>
#include <vector>

#include "compat-tests/support/instructions.hpp"
#include "compat-tests/support/outcome.hpp"

// bpf() with nothing in between: no retries, no probes, no fallbacks.
namespace compat {

inline u64 address_of(const void* pointer) { return reinterpret_cast<u64>(pointer); }

// `abi::Attr attr{}` is all zeroes; `attr.classic` is the union bpf_attr of <linux/bpf.h>.
Outcome bpf(u32 command, void* attr, size_t size);
Outcome bpf(u32 command, abi::Attr& attr);

// Maps

struct MapSpec {
  u32 type = BPF_MAP_TYPE_HASH;
  u32 key_size = 4;
  u32 value_size = 4;
  u32 max_entries = 16;
  u32 flags = 0;
  std::string name;
  int inner_map = 0;
  int btf = 0;
  u32 btf_key_type = 0;
  u32 btf_value_type = 0;
  u64 extra = 0;
};

Handle create_map(const MapSpec& spec);
Handle create_hash(MapSpec spec = {});
Handle create_array(MapSpec spec = {});

// A key or value: a pointer is taken as it is, a vector or span by its contents, and anything else
// by its address. So `update(map, 1, 10)` suits a map of 4-byte keys and values.
class Operand {
 public:
  Operand(std::nullptr_t) {}
  template <typename T>
  Operand(const T& object) {
    if constexpr (std::is_pointer_v<T>) {
      address_ = address_of(object);
    } else if constexpr (requires { object.data() + object.size(); }) {
      address_ = address_of(object.data());
    } else {
      address_ = address_of(&object);
    }
  }
  [[nodiscard]] u64 address() const { return address_; }

 private:
  u64 address_ = 0;
};

Outcome update(int map, Operand key, Operand value, u64 flags = BPF_ANY);
Outcome lookup(int map, Operand key, void* value, u64 flags = 0);
Outcome lookup_and_delete(int map, Operand key, void* value, u64 flags = 0);
Outcome erase(int map, Operand key);
Outcome next_key(int map, Operand key, void* next);
Outcome freeze(int map);

// Throws if the key is absent.
template <typename Value = u32>
Value value_at(int map, Operand key) {
  Value value{};
  must(lookup(map, key, &value), "lookup");
  return value;
}

// Of a per-CPU map with 8-byte values.
u64 sum_over_cpus(int map, Operand key);

// Programs

struct ProgramSpec {
  u32 type = BPF_PROG_TYPE_XDP;
  std::string name;
  u32 flags = 0;
  u32 expected_attach_type = 0;
  std::string license = "GPL";
};

// A refusal carries the verifier's log.
Handle load_program(const Code& code, const ProgramSpec& spec = {});
Handle load_btf(ByteView blob);

struct RunSpec {
  Bytes data = Bytes(64);
  u32 repeat = 1;
  Bytes context;
  u32 flags = 0;
};

struct Run : Outcome {
  u32 retval = 0;
  u32 duration = 0;
  Bytes data;
  Bytes context;
};

Run test_run(int program, const RunSpec& spec = {});
// Throws if the run fails.
u32 verdict_of(int program, const Bytes& frame = Bytes(64));

// Objects and links

Outcome pin(int object, const std::string& path);
Handle get_pinned(const std::string& path, u32 flags = 0);
Handle open_by_id(u32 command, u32 id, u32 flags = 0);  // As in BPF_MAP_GET_FD_BY_ID.
Outcome get_info(int object, void* info, u32& size);
u32 id_of(int object);  // Of a map, program or link.
Handle link_xdp(int program, int ifindex, u32 flags = 0);

template <typename Info>
Info info_of(int object) {
  Info info{};
  u32 size = sizeof(info);
  must(get_info(object, &info, size), "BPF_OBJ_GET_INFO_BY_FD");
  return info;
}

}  // namespace compat
