#include <linux/btf.h>
#include <linux/capability.h>

#include "compat-tests/programs/raw_load.hpp"

namespace compat {
namespace {

// One type: `int`.
struct IntBtf {
  btf_header header{.magic = BTF_MAGIC,
                    .version = BTF_VERSION,
                    .hdr_len = sizeof(btf_header),
                    .type_len = sizeof(btf_type) + sizeof(u32),
                    .str_off = sizeof(btf_type) + sizeof(u32),
                    .str_len = 8};
  btf_type type{.name_off = 1, .info = BTF_KIND_INT << 24, .size = 4};
  u32 bits = 32;
  char strings[8] = "\0int";
};

}  // namespace

TEST_CASE("BTF reads back as it was loaded, by fd and by id") {
  const IntBtf blob;
  Handle btf = load_btf(bytes_of(blob));
  const u32 id = info_of<bpf_btf_info>(btf).id;

  Bytes copy(256);
  char name[8] = "x";
  bpf_btf_info info{.btf = address_of(copy.data()),
                    .btf_size = static_cast<u32>(copy.size()),
                    .name = address_of(name),
                    .name_len = sizeof(name)};
  u32 size = sizeof(info);
  REQUIRE_THAT(get_info(open_by_id(BPF_BTF_GET_FD_BY_ID, id), &info, size), Succeeds());
  copy.resize(info.btf_size);
  CHECK(hex(copy) == hex(bytes_of(blob)));
  CHECK(info.name_len == 0);
  CHECK(name[0] == '\0');

  btf.close();
  CHECK_THAT(open_by_id(BPF_BTF_GET_FD_BY_ID, id), FailsWith(ENOENT));
}

TEST_CASE("bad BTF gets the kernel's errno and log") {
  IntBtf blob;
  blob.bits = 200;
  char log[1024] = "";
  abi::Attr attr{};
  attr.btf_load = {.btf = address_of(&blob),
                   .btf_log_buf = address_of(log),
                   .btf_size = sizeof(blob),
                   .btf_log_size = sizeof(log),
                   .btf_log_level = 1};
  CHECK_THAT(bpf(BPF_BTF_LOAD, attr), FailsWith(EINVAL));
  Transcript().observe("log", log);

  attr.btf_load = {.btf = kBadPointer, .btf_size = 64};
  CHECK_THAT(bpf(BPF_BTF_LOAD, attr), FailsWith(EFAULT));
  attr.btf_load = {.btf = kBadPointer, .btf_size = 17 << 20};
  CHECK_THAT(bpf(BPF_BTF_LOAD, attr), FailsWith(E2BIG));
  with_capabilities({}, [] { CHECK_THAT(load_btf(bytes_of(IntBtf())), FailsWith(EPERM)); });
}

TEST_CASE("a program keeps its BTF, function info and line info") {
  Handle program;
  {
    const Object object = Object::load("extensible");
    program = open_by_id(BPF_PROG_GET_FD_BY_ID, id_of(object.program("extensible")));
  }
  std::vector<bpf_func_info> functions(8);
  bpf_prog_info info{.func_info_rec_size = sizeof(bpf_func_info),
                     .func_info = address_of(functions.data()),
                     .nr_func_info = static_cast<u32>(functions.size())};
  u32 size = sizeof(info);
  REQUIRE_THAT(get_info(program, &info, size), Succeeds());
  CHECK(info.nr_func_info == 5);
  CHECK(functions[0].insn_off == 0);
  CHECK(functions[1].insn_off > 0);
  CHECK(info.nr_line_info >= info.nr_func_info);
  CHECK_THAT(open_by_id(BPF_BTF_GET_FD_BY_ID, info.btf_id), Succeeds());
}

}  // namespace compat
