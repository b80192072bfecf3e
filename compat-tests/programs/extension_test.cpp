#include <bpf/btf.h>
#include <bpf/libbpf.h>

#include "compat-tests/support/compat.hpp"

namespace compat {
namespace {

constexpr u32 kUnextended = 12;

struct Extension {
  Object object = Object::open("extensions");
  Outcome loaded;
  int fd = -1;

  Extension(const std::string& name, int target, const char* function) {
    bpf_program* program = ::bpf_object__find_program_by_name(object.get(), name.c_str());
    ::bpf_program__set_type(program, BPF_PROG_TYPE_EXT);
    ::bpf_program__set_expected_attach_type(program, bpf_attach_type{});
    ::bpf_program__set_attach_target(program, target, function);
    loaded = object.load_alone(name);
    fd = ::bpf_program__fd(program);
  }
};

u32 function_id(const Object& object, const char* name) {
  return ::btf__find_by_name_kind(::bpf_object__btf(object.get()), name, BTF_KIND_FUNC);
}

Handle link_extension(int extension, int target = 0, u32 function = 0) {
  abi::Attr attr{};
  attr.link_create = {.prog_fd = static_cast<u32>(extension),
                      .target = static_cast<u32>(target),
                      .target_btf_id = function};
  return Handle(bpf(BPF_LINK_CREATE, attr));
}

struct Extensible {
  Object object = Object::load("extensible");
  int program = object.program("extensible");

  // Some hosts refuse them even to root. The broker's do not involve the kernel.
  [[nodiscard]] bool allows_extensions() const {
    return under_broker() || Extension("seven", program, "ones").loaded.error != EPERM;
  }
};

}  // namespace

TEST_CASE_METHOD(Extensible, "an extension replaces a function for as long as its link lives") {
  SKIP_UNLESS(allows_extensions(), "this host refuses extensions");
  // Whether the target has run before must make no difference.
  if (GENERATE(false, true)) CHECK(verdict_of(program) == kUnextended);
  const Extension seven("seven", program, "ones");
  REQUIRE_THAT(seven.loaded, Succeeds());
  CHECK(info_of<bpf_prog_info>(seven.fd).type == BPF_PROG_TYPE_EXT);

  Handle link = link_extension(seven.fd);
  REQUIRE_THAT(link, Succeeds());
  CHECK(verdict_of(program) == 17);
  CHECK(seven.object.read<u64>("calls") == 1);

  const auto info = info_of<bpf_link_info>(link);
  CHECK(info.type == BPF_LINK_TYPE_TRACING);
  CHECK(info.prog_id == id_of(seven.fd));
  CHECK(info.tracing.target_obj_id == id_of(program));
  CHECK(info.tracing.target_btf_id == function_id(object, "ones"));

  link.close();
  CHECK(verdict_of(program) == kUnextended);
}

TEST_CASE_METHOD(Extensible, "an extension replaces the program itself") {
  SKIP_UNLESS(allows_extensions(), "this host refuses extensions");
  const Extension length("frame_length", program, "extensible");
  abi::Attr attr{};
  attr.raw_tracepoint.prog_fd = length.fd;
  const Handle link(bpf(BPF_RAW_TRACEPOINT_OPEN, attr));
  REQUIRE_THAT(link, Succeeds());
  CHECK(verdict_of(program, Bytes(99)) == 99);
}

TEST_CASE_METHOD(Extensible, "one extension serves two targets, and a function takes only one") {
  SKIP_UNLESS(allows_extensions(), "this host refuses extensions");
  const Extensible other;
  const Extension seven("seven", program, "ones");
  const Handle first = link_extension(seven.fd);
  const Handle second = link_extension(seven.fd, other.program, function_id(other.object, "tens"));
  REQUIRE_THAT(second, Succeeds());
  CHECK(verdict_of(program) == 17);
  CHECK(verdict_of(other.program) == 72);

  // Its first link used up the target that it was loaded for.
  CHECK_THAT(link_extension(seven.fd), FailsWith(EINVAL));
  CHECK_THAT(link_extension(seven.fd, program, 0), FailsWith(EINVAL));
  const Extension rival("frame_length", program, "ones");
  CHECK_THAT(link_extension(rival.fd), FailsWith(EBUSY));
  CHECK(verdict_of(program) == 17);
}

TEST_CASE_METHOD(Extensible, "an extension must fit its target") {
  SKIP_UNLESS(allows_extensions(), "this host refuses extensions");
  CHECK_THAT(Extension("seven", program, "local").loaded, FailsWith(EINVAL));
  CHECK_THAT(Extension("seven", program, "of_two").loaded, FailsWith(EINVAL));
  const Extension seven("seven", program, "ones");
  CHECK_THAT(Extension("seven", seven.fd, "seven").loaded, FailsWith(EINVAL));
  CHECK_THAT(link_extension(seven.fd, program, function_id(object, "of_two")), FailsWith(EINVAL));
  CHECK_THAT(test_run(seven.fd), FailsWith(abi::kENOTSUPP));
}

}  // namespace compat
