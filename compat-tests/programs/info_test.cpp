#include <linux/capability.h>

#include <cstring>

#include "compat-tests/programs/raw_load.hpp"

namespace compat {
namespace {

std::vector<u32> map_ids_of(int program) {
  std::vector<u32> ids(64);
  bpf_prog_info info{.nr_map_ids = static_cast<u32>(ids.size()), .map_ids = address_of(ids.data())};
  u32 size = sizeof(info);
  must(get_info(program, &info, size), "info");
  ids.resize(info.nr_map_ids);
  return ids;
}

Outcome bind_to(int program, int map) {
  abi::Attr attr{};
  attr.classic.prog_bind_map.prog_fd = program;
  attr.classic.prog_bind_map.map_fd = map;
  return bpf(BPF_PROG_BIND_MAP, attr);
}

bool id_exists(u32 command, u32 id) { return open_by_id(command, id).ok(); }

}  // namespace

TEST_CASE("a program's info says what was loaded") {
  const Handle map = create_array({.value_size = 8});
  const Code code{count_in(map), returning(XDP_PASS)};
  const auto info = info_of<bpf_prog_info>(load_program(code, {.name = "counter.v2"}));
  CHECK(info.type == BPF_PROG_TYPE_XDP);
  CHECK(std::string(info.name) == "counter.v2");
  CHECK(static_cast<bool>(info.gpl_compatible));
  CHECK(info.nr_map_ids == 1);
  CHECK(info.created_by_uid == 0);
  CHECK(info.load_time > 0);
  CHECK(info.jited_prog_len > 0);
  CHECK(info.xlated_prog_len >= code.size() * sizeof(bpf_insn));
  CHECK_FALSE(static_cast<bool>(
      info_of<bpf_prog_info>(load_program(code, {.license = "Proprietary"})).gpl_compatible));

  Transcript transcript;
  transcript.observe("verified", info.verified_insns);
  // Tags were SHA-1 before.
  if (kernel_at_least(6, 18)) transcript.observe("tag", ByteView(info.tag));
}

TEST_CASE("a tag does not depend on the maps' fds") {
  const auto tag_with = [](const Handle& map, i32 verdict) {
    const auto info = info_of<bpf_prog_info>(load_program({load_map(r1, map), returning(verdict)}));
    return hex(info.tag);
  };
  const Handle first = create_hash();
  const Handle second = create_hash();
  CHECK(tag_with(first, XDP_PASS) == tag_with(second, XDP_PASS));
  CHECK(tag_with(first, XDP_PASS) != tag_with(first, XDP_DROP));
}

TEST_CASE("translated instructions name maps by id") {
  const Handle map = create_hash();
  const Handle program = load_program({load_map(r1, map), returning(XDP_PASS)});
  bpf_insn first[2] = {};
  bpf_prog_info info{.xlated_prog_len = sizeof(bpf_insn), .xlated_prog_insns = address_of(first)};
  u32 size = sizeof(info);
  REQUIRE_THAT(get_info(program, &info, size), Succeeds());
  CHECK(info.xlated_prog_len == 4 * sizeof(bpf_insn));
  CHECK(static_cast<int>(first[0].src_reg) == BPF_PSEUDO_MAP_FD);
  CHECK(static_cast<u32>(first[0].imm) == id_of(map));
  with_capabilities({}, [&] { CHECK(info_of<bpf_prog_info>(program).xlated_prog_len == 0); });
}

TEST_CASE("info is cut to the caller's size, and a longer one must end in zeros") {
  const Handle program = load_program(returning(XDP_PASS));
  Bytes buffer(1024);
  buffer[8] = 0xee;
  u32 size = 8;
  REQUIRE_THAT(get_info(program, buffer.data(), size), Succeeds());
  CHECK(size == 8);
  CHECK(buffer[8] == 0xee);

  buffer.assign(1024, 0);
  size = buffer.size();
  REQUIRE_THAT(get_info(program, buffer.data(), size), Succeeds());
  CHECK(size == sizeof(bpf_prog_info));

  buffer.assign(1024, 0);
  buffer.back() = 1;
  size = buffer.size();
  CHECK_THAT(get_info(program, buffer.data(), size), FailsWith(E2BIG));

  bpf_prog_info odd{.func_info_rec_size = 12};
  size = sizeof(odd);
  CHECK_THAT(get_info(program, &odd, size), FailsWith(EINVAL));
}

TEST_CASE("a program holds the maps that it uses and those bound to it") {
  Handle used = create_array({.value_size = 8});
  Handle bound = create_hash();
  Handle program = load_program({count_in(used), count_in(used), returning(XDP_PASS)});
  const std::vector ids{id_of(used), id_of(bound)};
  const u32 program_id = id_of(program);
  REQUIRE_THAT(bind_to(program, bound), Succeeds());
  REQUIRE_THAT(bind_to(program, bound), Succeeds());
  CHECK(map_ids_of(program) == ids);

  used.close();
  bound.close();
  CHECK(verdict_of(program) == XDP_PASS);
  CHECK(value_at<u64>(open_by_id(BPF_MAP_GET_FD_BY_ID, ids[0]), 0) == 2);
  CHECK(id_exists(BPF_MAP_GET_FD_BY_ID, ids[1]));

  program.close();
  CHECK_FALSE(id_exists(BPF_PROG_GET_FD_BY_ID, program_id));
  for (const u32 id : ids) CHECK(wait_until([&] { return !id_exists(BPF_MAP_GET_FD_BY_ID, id); }));
}

TEST_CASE("ids grow, and a walk finds the live ones in order") {
  std::vector<Handle> programs;
  programs.reserve(3);
  for (int count = 0; count < 3; ++count) programs.push_back(load_program(returning(XDP_PASS)));
  const std::vector ids{id_of(programs[0]), id_of(programs[1]), id_of(programs[2])};
  CHECK(std::is_sorted(ids.begin(), ids.end()));
  programs[1].close();

  std::vector<u32> walked;
  abi::Attr attr{};
  for (; bpf(BPF_PROG_GET_NEXT_ID, attr).ok(); attr.by_id.id = attr.by_id.next_id) {
    if (std::count(ids.begin(), ids.end(), attr.by_id.next_id) != 0) {
      walked.push_back(attr.by_id.next_id);
    }
  }
  CHECK(walked == std::vector{ids[0], ids[2]});
  attr.by_id.id = 0x7fffffff;
  CHECK_THAT(bpf(BPF_PROG_GET_NEXT_ID, attr), FailsWith(EINVAL));
}

TEST_CASE("runs are counted while statistics are enabled") {
  const Handle program = load_program(returning(XDP_PASS));
  abi::Attr attr{};
  const Handle statistics(bpf(BPF_ENABLE_STATS, attr));
  REQUIRE_THAT(statistics, Succeeds());
  REQUIRE_THAT(test_run(program, {.repeat = 1000}), Succeeds());
  const auto info = info_of<bpf_prog_info>(program);
  CHECK(info.run_cnt == 1000);
  CHECK(info.run_time_ns > 0);

  attr.classic.enable_stats.type = 1;
  CHECK_THAT(bpf(BPF_ENABLE_STATS, attr), FailsWith(EINVAL));
}

}  // namespace compat
