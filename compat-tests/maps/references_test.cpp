#include "compat-tests/maps/specs.hpp"
#include "compat-tests/maps/value_types.hpp"

namespace compat {
namespace {

// Returns what the program at index 0 does, or XDP_ABORTED if there is none.
Handle load_tail_caller(int programs) {
  return load_program(
      {load_map(r2, programs), mov(r3, 0), call(BPF_FUNC_tail_call), returning(XDP_ABORTED)});
}

bool exists(u32 command, u32 id) { return open_by_id(command, id).ok(); }

}  // namespace

TEST_CASE("a program array empties when its last fd closes, unless it is pinned") {
  const PrivateBpffs bpffs;
  Handle programs = create_map({.type = BPF_MAP_TYPE_PROG_ARRAY});
  const Handle caller = load_tail_caller(programs);
  Handle callee = load_program(returning(XDP_TX));
  const u32 callee_id = id_of(callee);
  REQUIRE_THAT(update(programs, 0, callee.fd()), Succeeds());
  callee.close();

  if (GENERATE(false, true)) {
    REQUIRE_THAT(pin(programs, bpffs / "programs"), Succeeds());
    programs.close();
    CHECK(exists(BPF_PROG_GET_FD_BY_ID, callee_id));
    CHECK(verdict_of(caller) == XDP_TX);
    REQUIRE(::unlink((bpffs / "programs").c_str()) == 0);
  } else {
    CHECK(verdict_of(caller) == XDP_TX);
    programs.close();
  }
  CHECK(wait_until([&] { return verdict_of(caller) == XDP_ABORTED; }));
  CHECK(wait_until([&] { return !exists(BPF_PROG_GET_FD_BY_ID, callee_id); }));
}

TEST_CASE("a program array belongs to the first kind of program that uses it") {
  const Handle programs = create_map({.type = BPF_MAP_TYPE_PROG_ARRAY});
  const Handle filter = load_program(returning(0), {.type = BPF_PROG_TYPE_SOCKET_FILTER});
  REQUIRE_THAT(update(programs, 0, filter.fd()), Succeeds());
  REQUIRE_THAT(erase(programs, 0), Succeeds());
  CHECK_THAT(load_tail_caller(programs), FailsWith(EINVAL));
}

TEST_CASE("a program finds the inner map that a key names now") {
  const u32 outer_type = GENERATE(BPF_MAP_TYPE_ARRAY_OF_MAPS, BPF_MAP_TYPE_HASH_OF_MAPS);
  const u32 inner_type = GENERATE(BPF_MAP_TYPE_ARRAY, BPF_MAP_TYPE_LRU_HASH);
  const auto inner_holding = [&](u32 value) {
    Handle inner = create_map({.type = inner_type});
    must(update(inner, 1, value), "update");
    return inner;
  };
  const Handle outer = create_map(valid_spec(outer_type, inner_holding(0)));
  const Handle program = load_program(
      {lookup_in(outer, 1), skip_if(BPF_JNE, r0, 0, returning(100)), mov(r1, r0),
       stack_address(r2, -4), call(BPF_FUNC_map_lookup_elem),
       skip_if(BPF_JNE, r0, 0, returning(200)), load(BPF_W, r0, r0, 0), exit_program()});
  CHECK(verdict_of(program) == 100);

  REQUIRE_THAT(update(outer, 1, inner_holding(7).fd()), Succeeds());
  const u32 first_id = value_at(outer, 1);
  CHECK(verdict_of(program) == 7);
  CHECK(exists(BPF_MAP_GET_FD_BY_ID, first_id));

  REQUIRE_THAT(update(outer, 1, inner_holding(8).fd()), Succeeds());
  CHECK(verdict_of(program) == 8);
  CHECK(wait_until([&] { return !exists(BPF_MAP_GET_FD_BY_ID, first_id); }));
  REQUIRE_THAT(erase(outer, 1), Succeeds());
  CHECK(verdict_of(program) == 100);
}

TEST_CASE("an inner map must match its template as on Linux") {
  COMPARE_WITH_LINUX(7, 3);
  Transcript transcript;
  const ValueTypes types;
  const Handle array = create_array();
  const auto observe = [&](const MapSpec& pattern, const MapSpec& candidate) {
    const Handle outer = create_map(valid_spec(BPF_MAP_TYPE_ARRAY_OF_MAPS, create_map(pattern)));
    transcript.observe(spec_text(pattern), outer);
    if (outer.ok())
      transcript.observe("with " + spec_text(candidate),
                         update(outer, 0, create_map(candidate).fd()));
  };
  for (const u32 type : kSupportedTypes) {
    MapSpec larger = valid_spec(type, array);
    larger.max_entries *= 2;
    observe(valid_spec(type, array), larger);
  }
  observe({BPF_MAP_TYPE_ARRAY, 4, 4, 1, BPF_F_INNER_MAP},
          {BPF_MAP_TYPE_ARRAY, 4, 4, 2, BPF_F_INNER_MAP});
  observe({}, {.key_size = 8});
  observe({}, {.value_size = 8});
  observe({}, {.flags = BPF_F_NO_PREALLOC});
  observe({}, {.flags = BPF_F_RDONLY});
  observe(types.typed({}, "int", "locked"), {.value_size = 12});
  observe(types.typed({}, "int", "locked"), types.typed({}, "alias", "locked"));
}

TEST_CASE("a devmap forgets an interface that is deleted") {
  const u32 type = GENERATE(BPF_MAP_TYPE_DEVMAP, BPF_MAP_TYPE_DEVMAP_HASH);
  const VethPair veth;
  const Handle map = create_map({.type = type});
  REQUIRE_THAT(update(map, 3, veth.ifindex()), Succeeds());
  const Handle program = load_program({lookup_in(map, 3), skip_if(BPF_JNE, r0, 0, returning(0)),
                                       load(BPF_W, r0, r0, 0), exit_program()});
  CHECK(verdict_of(program) == static_cast<u32>(veth.ifindex()));
  shell("ip link delete v0");
  u32 value = 0;
  CHECK(wait_until([&] { return lookup(map, 3, &value).error == ENOENT; }));
  CHECK(verdict_of(program) == 0);
}

}  // namespace compat
