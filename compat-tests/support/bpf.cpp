#include "compat-tests/support/bpf.hpp"

#include <sys/syscall.h>
#include <unistd.h>

#include <numeric>

#include "base/files.hpp"

namespace compat {
namespace {

constexpr size_t kLogSize = 1 << 20;
constexpr size_t kRoomToGrow = 8192;

Outcome element_call(u32 command, int map, u64 key, u64 value, u64 flags) {
  abi::Attr attr{};
  attr.classic.map_fd = map;
  attr.classic.key = key;
  attr.classic.value = value;
  attr.classic.flags = flags;
  return bpf(command, attr);
}

}  // namespace

Outcome bpf(u32 command, void* attr, size_t size) {
  return outcome_of(::syscall(SYS_bpf, command, attr, size));
}

Outcome bpf(u32 command, abi::Attr& attr) { return bpf(command, &attr, sizeof(attr)); }

Handle create_map(const MapSpec& spec) {
  abi::Attr attr{};
  auto& create = attr.map_create;
  create.map_type = spec.type;
  create.key_size = spec.key_size;
  create.value_size = spec.value_size;
  create.max_entries = spec.max_entries;
  create.map_flags = spec.flags;
  create.inner_map_fd = spec.inner_map;
  create.btf_fd = spec.btf;
  create.btf_key_type_id = spec.btf_key_type;
  create.btf_value_type_id = spec.btf_value_type;
  create.map_extra = spec.extra;
  spec.name.copy(create.map_name, sizeof(create.map_name));
  return Handle(bpf(BPF_MAP_CREATE, attr));
}

Handle create_hash(MapSpec spec) {
  spec.type = BPF_MAP_TYPE_HASH;
  return create_map(spec);
}

Handle create_array(MapSpec spec) {
  spec.type = BPF_MAP_TYPE_ARRAY;
  return create_map(spec);
}

Outcome update(int map, Operand key, Operand value, u64 flags) {
  return element_call(BPF_MAP_UPDATE_ELEM, map, key.address(), value.address(), flags);
}

Outcome lookup(int map, Operand key, void* value, u64 flags) {
  return element_call(BPF_MAP_LOOKUP_ELEM, map, key.address(), address_of(value), flags);
}

Outcome lookup_and_delete(int map, Operand key, void* value, u64 flags) {
  return element_call(BPF_MAP_LOOKUP_AND_DELETE_ELEM, map, key.address(), address_of(value), flags);
}

Outcome erase(int map, Operand key) {
  return element_call(BPF_MAP_DELETE_ELEM, map, key.address(), 0, 0);
}

Outcome next_key(int map, Operand key, void* next) {
  return element_call(BPF_MAP_GET_NEXT_KEY, map, key.address(), address_of(next), 0);
}

Outcome freeze(int map) { return element_call(BPF_MAP_FREEZE, map, 0, 0, 0); }

u64 sum_over_cpus(int map, Operand key) {
  std::vector<u64> values(xb::possible_cpus());
  must(lookup(map, key, values.data()), "lookup");
  return std::accumulate(values.begin(), values.end(), u64{0});
}

Handle load_program(const Code& code, const ProgramSpec& spec) {
  abi::Attr attr{};
  auto& load = attr.prog_load;
  load.prog_type = spec.type;
  load.insn_cnt = code.size();
  load.insns = address_of(code.instructions.data());
  load.license = address_of(spec.license.c_str());
  load.prog_flags = spec.flags;
  load.expected_attach_type = spec.expected_attach_type;
  spec.name.copy(load.prog_name, sizeof(load.prog_name));
  Handle program(bpf(BPF_PROG_LOAD, attr));
  if (program.ok()) return program;

  // Logging slows the verifier, so only a refusal is loaded again to learn why.
  std::string log(kLogSize, '\0');
  load.log_level = 1;
  load.log_size = log.size();
  load.log_buf = address_of(log.data());
  Handle logged(bpf(BPF_PROG_LOAD, attr));
  program.log = log.substr(0, log.find('\0'));
  return program;
}

Handle load_btf(ByteView blob) {
  abi::Attr attr{};
  attr.btf_load.btf = address_of(blob.data());
  attr.btf_load.btf_size = blob.size();
  return Handle(bpf(BPF_BTF_LOAD, attr));
}

Run test_run(int program, const RunSpec& spec) {
  Run run{.data = Bytes(spec.data.size() + kRoomToGrow), .context = Bytes(spec.context.size())};
  abi::Attr attr{};
  auto& test = attr.classic.test;
  test.prog_fd = program;
  test.repeat = spec.repeat;
  test.flags = spec.flags;
  test.data_in = address_of(spec.data.data());
  test.data_size_in = spec.data.size();
  test.data_out = address_of(run.data.data());
  test.data_size_out = run.data.size();
  if (!spec.context.empty()) {
    test.ctx_in = address_of(spec.context.data());
    test.ctx_size_in = spec.context.size();
    test.ctx_out = address_of(run.context.data());
    test.ctx_size_out = run.context.size();
  }
  static_cast<Outcome&>(run) = bpf(BPF_PROG_TEST_RUN, attr);
  run.retval = test.retval;
  run.duration = test.duration;
  run.data.resize(run.ok() ? test.data_size_out : 0);
  run.context.resize(run.ok() ? test.ctx_size_out : 0);
  return run;
}

u32 verdict_of(int program, const Bytes& frame) {
  Run run = test_run(program, {.data = frame});
  must(run, "BPF_PROG_TEST_RUN");
  return run.retval;
}

Outcome pin(int object, const std::string& path) {
  abi::Attr attr{};
  attr.object_path.pathname = address_of(path.c_str());
  attr.object_path.bpf_fd = object;
  return bpf(BPF_OBJ_PIN, attr);
}

Handle get_pinned(const std::string& path, u32 flags) {
  abi::Attr attr{};
  attr.object_path.pathname = address_of(path.c_str());
  attr.object_path.file_flags = flags;
  return Handle(bpf(BPF_OBJ_GET, attr));
}

Handle open_by_id(u32 command, u32 id, u32 flags) {
  abi::Attr attr{};
  attr.by_id.id = id;
  attr.by_id.open_flags = flags;
  return Handle(bpf(command, attr));
}

Outcome get_info(int object, void* info, u32& size) {
  abi::Attr attr{};
  attr.classic.info.bpf_fd = object;
  attr.classic.info.info = address_of(info);
  attr.classic.info.info_len = size;
  Outcome outcome = bpf(BPF_OBJ_GET_INFO_BY_FD, attr);
  size = attr.classic.info.info_len;
  return outcome;
}

u32 id_of(int object) {
  struct TypeAndId {
    u32 type, id;
  };
  return info_of<TypeAndId>(object).id;
}

Handle link_xdp(int program, int ifindex, u32 flags) {
  abi::Attr attr{};
  attr.link_create.prog_fd = program;
  attr.link_create.target = ifindex;
  attr.link_create.attach_type = BPF_XDP;
  attr.link_create.flags = flags;
  return Handle(bpf(BPF_LINK_CREATE, attr));
}

}  // namespace compat
