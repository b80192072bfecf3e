#include <linux/capability.h>

#include <cstring>

#include "compat-tests/programs/raw_load.hpp"

namespace compat {
namespace {

using Catch::Matchers::ContainsSubstring;

Handle create_constants(u32 value, u32 flags = 0) {
  Handle map = create_array({.max_entries = 1, .flags = BPF_F_RDONLY_PROG | flags});
  must(update(map, 0, value), "update");
  return map;
}

// Runs `guarded` only if the map's value is not zero.
Code guarded_by(int constants, const Code& guarded) {
  return {load_map_value(r1, constants), load(BPF_W, r1, r1, 0), skip_if(BPF_JEQ, r1, 0, guarded),
          returning(XDP_PASS)};
}

}  // namespace

TEST_CASE("a refused program gets the verifier's errno and log") {
  FdLeakCheck leaks;
  const Handle map = create_hash();
  const Handle unchecked =
      load_program({lookup_in(map, 0), load(BPF_W, r0, r0, 0), exit_program()});
  CHECK_THAT(unchecked, FailsWith(EACCES));
  CHECK_THAT(unchecked.log, ContainsSubstring("invalid mem access 'map_value_or_null'"));

  const Handle unset = load_program(exit_program());
  CHECK_THAT(unset, FailsWith(EACCES));
  Transcript().observe("log", unset.log);
}

TEST_CASE("bad arguments to a load give the kernel's errno") {
  const Code code = returning(XDP_PASS);
  const auto spoiled = [&](const auto& spoil) {
    abi::Attr attr = load_attr(code);
    spoil(attr.prog_load);
    return load_raw(attr);
  };
  char log[256];
  CHECK_THAT(spoiled([](auto&) {}), Succeeds());
  CHECK_THAT(spoiled([](auto& load) { load.insn_cnt = 0; }), FailsWith(E2BIG));
  CHECK_THAT(spoiled([](auto& load) { load.insn_cnt = 1'000'001; }), FailsWith(E2BIG));
  CHECK_THAT(spoiled([](auto& load) { load.insns = kBadPointer; }), FailsWith(EFAULT));
  CHECK_THAT(spoiled([](auto& load) { load.license = 0; }), FailsWith(EFAULT));
  CHECK_THAT(spoiled([](auto& load) { load.prog_type = 0; }), FailsWith(EINVAL));
  CHECK_THAT(spoiled([](auto& load) { load.prog_type = 999; }), FailsWith(EINVAL));
  CHECK_THAT(spoiled([](auto& load) { load.prog_flags = 1U << 30; }), FailsWith(EINVAL));
  CHECK_THAT(spoiled([](auto& load) { load.prog_name[0] = '-'; }), FailsWith(EINVAL));
  CHECK_THAT(spoiled([](auto& load) { std::memset(load.prog_name, 'a', 16); }), FailsWith(EINVAL));
  CHECK_THAT(spoiled([](auto& load) { load.attach_prog_fd = kClosedFd; }), FailsWith(EINVAL));
  CHECK_THAT(spoiled([](auto& load) { load.prog_btf_fd = kClosedFd; }), Succeeds());
  CHECK_THAT(spoiled([&](auto& load) { load.log_buf = address_of(log); }), FailsWith(EINVAL));
  CHECK_THAT(spoiled([](auto& load) {
               load.prog_btf_fd = kClosedFd;
               load.func_info_cnt = 1;
             }),
             FailsWith(EBADF));
  SKIP_BEFORE_LINUX(6, 4, "the check of a log's address");
  CHECK_THAT(spoiled([](auto& load) {
               load.log_buf = kBadPointer;
               load.log_size = 256;
               load.log_level = 1;
             }),
             FailsWith(EFAULT));
}

TEST_CASE("a log that does not fit gives ENOSPC, its end and its true size") {
  SKIP_BEFORE_LINUX(6, 4, "the rotating log");
  const Code code{mov(r1, 1), mov(r2, 2), mov(r3, 3), returning(XDP_PASS)};
  Transcript transcript;
  for (const u32 level : {1, 2, 2 | 8}) {
    for (const u32 size : {0, 1, 40, 4096}) {
      std::string log(size, '?');
      abi::Attr attr = load_attr(code);
      attr.prog_load.log_buf = size != 0 ? address_of(log.data()) : 0;
      attr.prog_load.log_size = size;
      attr.prog_load.log_level = level;
      const Handle program = load_raw(attr);
      CHECK(program.error == (size == 1 || size == 40 ? ENOSPC : 0));
      transcript.observe("log", log.c_str());
      transcript.observe("true size", attr.prog_load.log_true_size);
    }
  }
}

TEST_CASE("a load of something other than a map names the fd") {
  const Handle program = load_program(returning(XDP_PASS));
  const Handle closed = load_program({load_map(r1, kClosedFd), returning(XDP_PASS)});
  CHECK_THAT(closed, FailsWith(EBADF));
  CHECK_THAT(closed.log, ContainsSubstring("fd 900 is not pointing to valid bpf_map"));
  Code malformed{load_map(r1, kClosedFd), returning(XDP_PASS)};
  malformed.instructions[1].src_reg = 1;
  CHECK_THAT(load_program(malformed).log, ContainsSubstring("invalid bpf_ld_imm64 insn"));
  CHECK_THAT(load_program({load_map(r1, program), returning(XDP_PASS)}), FailsWith(EINVAL));
}

TEST_CASE("a program may use as many maps as the kernel allows") {
  std::vector<Handle> maps;
  Code loads;
  Transcript transcript;
  for (int count = 1; count <= 300; ++count) {
    loads += load_map(r1, maps.emplace_back(create_array()));
    if (count == 64) CHECK(verdict_of(load_program({loads, returning(XDP_PASS)})) == XDP_PASS);
    if (count == 65 || count == 300)
      transcript.observe("load", load_program({loads, returning(0)}));
  }
}

TEST_CASE("maps can be named through an fd array") {
  const Handle map = create_array({.max_entries = 1});
  must(update(map, 0, 77), "update");
  const int fds[] = {-1, map};
  Code code{load_map_value(r1, 1), load(BPF_W, r0, r1, 0), exit_program()};
  code.instructions[0].src_reg = BPF_PSEUDO_MAP_IDX_VALUE;
  abi::Attr attr = load_attr(code);
  CHECK_THAT(load_raw(attr), FailsWith(EPROTO));
  attr.prog_load.fd_array = address_of(fds);
  CHECK(verdict_of(load_raw(attr)) == 77);
}

TEST_CASE("frozen constants prune branches, and only frozen ones") {
  const u32 flags = GENERATE(0, BPF_F_MMAPABLE);
  const Handle constants = create_constants(0, flags);
  const Code code = guarded_by(constants, call(0xbad2310));
  CHECK_THAT(load_program(code), FailsWith(EINVAL));
  must(freeze(constants), "freeze");
  CHECK(verdict_of(load_program(code)) == XDP_PASS);
}

TEST_CASE("any helper may stand in a branch that constants rule out") {
  const Handle constants = create_constants(0);
  must(freeze(constants), "freeze");
  CHECK(verdict_of(load_program(guarded_by(constants, call(BPF_FUNC_get_current_task)))) ==
        XDP_PASS);
}

TEST_CASE("a constant index deep in a large array needs no null check") {
  SKIP_BEFORE_LINUX(6, 14, "that waiver in its verifier");
  const Handle array = create_array({.value_size = 8, .max_entries = 1 << 20});
  const auto unchecked = [&](i32 index) {
    return load_program({mov(r1, index), store(BPF_W, r10, -8, r1), load_map(r1, array),
                         stack_address(r2, -8), call(BPF_FUNC_map_lookup_elem),
                         load(BPF_W, r0, r0, 0), exit_program()});
  };
  CHECK(verdict_of(unchecked((1 << 20) - 1)) == 0);
  CHECK_THAT(unchecked(1 << 20), FailsWith(EACCES));
}

TEST_CASE("the caller's capabilities decide what loads") {
  const Code plain = returning(XDP_PASS);
  const Code subtracts_pointers{mov(r0, r10), alu(BPF_SUB, r0, r1), exit_program()};
  with_capabilities({CAP_BPF}, [&] { CHECK_THAT(load_program(plain), FailsWith(EPERM)); });
  with_capabilities({CAP_NET_ADMIN}, [&] { CHECK_THAT(load_program(plain), FailsWith(EPERM)); });
  with_capabilities({CAP_BPF, CAP_NET_ADMIN}, [&] {
    CHECK_THAT(load_program(plain), Succeeds());
    CHECK_THAT(load_program(subtracts_pointers), FailsWith(EACCES));
  });
  with_capabilities({CAP_BPF, CAP_NET_ADMIN, CAP_PERFMON},
                    [&] { CHECK_THAT(load_program(subtracts_pointers), Succeeds()); });
  with_capabilities({CAP_SYS_ADMIN}, [&] { CHECK_THAT(load_program(plain), Succeeds()); });
}

TEST_CASE("programs of every type get the kernel's verdict") {
  Transcript transcript;
  for (u32 type = 1; type < abi::kProgTypeCount; ++type) {
    if (type == BPF_PROG_TYPE_EXT) continue;  // Some hosts forbid it.
    transcript.observe("type " + std::to_string(type), load_program(returning(1), {.type = type}));
  }
}

}  // namespace compat
