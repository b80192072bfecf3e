#include "compat-tests/isa/operands.hpp"
#include "compat-tests/support/compat.hpp"

namespace compat {
namespace {

Handle create_program_array() {
  return create_map({.type = BPF_MAP_TYPE_PROG_ARRAY, .max_entries = 4});
}

Code tail_call(int programs, i32 index) {
  return {load_map(r2, programs), mov(r3, index), call(BPF_FUNC_tail_call)};
}

// `before`, a call of `callee`, and `after`, which must exit.
Code with_subprogram(const Code& before, const Code& after, const Code& callee) {
  return {before, call_subprogram(after.size()), after, callee};
}

}  // namespace

TEST_CASE("a tail call replaces the program, unless its slot is empty or out of range") {
  const Handle programs = create_program_array();
  const Handle target = load_program(returning(7));
  REQUIRE_THAT(update(programs, 1, int{target}), Succeeds());
  const auto verdict_for = [&](i32 index) {
    return verdict_of(load_program({tail_call(programs, index), returning(3)}));
  };
  CHECK(verdict_for(1) == 7);
  CHECK(verdict_for(0) == 3);
  CHECK(verdict_for(4) == 3);
  CHECK(verdict_for(-1) == 3);
}

TEST_CASE("a program sees each change of its tail call's slot") {
  const Handle programs = create_program_array();
  const Handle caller = load_program({tail_call(programs, 0), returning(3)});
  CHECK(verdict_of(caller) == 3);
  for (const i32 result : {7, 8}) {
    REQUIRE_THAT(update(programs, 0, int{load_program(returning(result))}), Succeeds());
    CHECK(verdict_of(caller) == static_cast<u32>(result));
  }
  REQUIRE_THAT(erase(programs, 0), Succeeds());
  CHECK(verdict_of(caller) == 3);
}

TEST_CASE("a run makes at most 33 tail calls") {
  const Handle programs = create_program_array();
  const Handle counter = create_array({.value_size = 8, .max_entries = 1});
  const Handle program = load_program(
      {mov(r6, r1), count_in(counter), mov(r1, r6), tail_call(programs, 0), returning(3)});
  REQUIRE_THAT(update(programs, 0, int{program}), Succeeds());
  const Run run = test_run(program, {.repeat = 2});
  REQUIRE_THAT(run, Succeeds());
  CHECK(run.retval == 3);
  CHECK(value_at<u64>(counter, 0) == 2 * 34);
}

TEST_CASE("a tail call from a subprogram returns to the subprogram's caller") {
  const Object object = Object::load("calls");
  const int programs = object.map("programs");
  CHECK(verdict_of(object.program("adds_to_subprogram")) == 100 + 1);
  REQUIRE_THAT(update(programs, 0, object.program("returns_seven")), Succeeds());
  CHECK(verdict_of(object.program("adds_to_subprogram")) == 100 + 7);

  SECTION("and the limit counts across subprograms") {
    REQUIRE_THAT(update(programs, 0, object.program("adds_to_subprogram")), Succeeds());
    CHECK(verdict_of(object.program("adds_to_subprogram")) == 34 * 100 + 1);
  }
}

TEST_CASE("callbacks and global functions reach their caller's stack") {
  const Object object = Object::load("calls");
  Bytes packet(64);
  for (size_t index = 0; index < packet.size(); ++index) packet[index] = index;
  CHECK(verdict_of(object.program("sums_by_callback"), packet) == 63 * 64 / 2);
  CHECK(verdict_of(object.program("swaps_by_global_function"), packet) == 0x0201);
}

TEST_CASE("a subprogram has its own stack and its own r6 to r9") {
  Code fill;
  Code overwrite;
  Code sum = mov(r0, r6);
  for (i16 offset = -8; offset >= -128; offset -= 8) {
    fill += store(BPF_DW, r10, offset, 1);
    overwrite += store(BPF_DW, r10, offset, 1000);
    sum += {load(BPF_DW, r1, r10, offset), add(r0, r1)};
  }
  const Code code = with_subprogram({fill, mov(r6, 5)}, {sum, exit_program()},
                                    {overwrite, mov(r6, 1000), returning(0)});
  CHECK(verdict_of(load_program(code)) == 5 + 16);
}

TEST_CASE("a subprogram may reach below the stack pointer that it was given") {
  const Code code = with_subprogram({store(BPF_DW, r10, -64, 1), stack_address(r1, -8)},
                                    {load(BPF_DW, r0, r10, -64), exit_program()},
                                    {store(BPF_DW, r1, -56, 9), returning(0)});
  CHECK(verdict_of(load_program(code)) == 9);
}

TEST_CASE("a subprogram may replace a pointer in its caller's stack with one of another kind") {
  const Handle array = create_array({.value_size = 8, .max_entries = 1});
  const Code before{packet_pointer(r9, 8), load_map_value(r1, array), store(BPF_DW, r10, -8, r1),
                    stack_address(r1, -8), mov(r2, r9)};
  const Code after{store(BPF_W, r9, 0, 1), load(BPF_DW, r1, r10, -8), store(BPF_W, r1, 0, 2),
                   load(BPF_W, r0, r9, 0), exit_program()};
  const Code callee{store(BPF_DW, r1, 0, r2), returning(0)};
  CHECK(verdict_of(load_program(with_subprogram(before, after, callee))) == 2);
}

TEST_CASE("two pointers to one map value alias") {
  const Handle array = create_map({.type = BPF_MAP_TYPE_PERCPU_ARRAY, .value_size = 8});
  const Code code{packet_pointer(r9, 8),
                  lookup_in(array, 0),
                  skip_if(BPF_JNE, r0, 0, returning(0)),
                  mov(r6, r0),
                  load(BPF_W, r7, r9, 0),
                  lookup_in(array, r7),
                  skip_if(BPF_JNE, r0, 0, returning(0)),
                  store(BPF_W, r6, 0, 1),
                  store(BPF_W, r0, 0, 2),
                  load(BPF_W, r0, r6, 0),
                  exit_program()};
  CHECK(verdict_of(load_program(code)) == 2);
}

TEST_CASE("code that a frozen constant makes dead may be invalid") {
  const Handle constants =
      create_array({.value_size = 8, .max_entries = 1, .flags = BPF_F_RDONLY_PROG});
  REQUIRE_THAT(update(constants, 0, u64{42}), Succeeds());
  REQUIRE_THAT(freeze(constants), Succeeds());
  const Code invalid = GENERATE(Code{call(0xbad2310)}, Code{call(BPF_FUNC_get_current_task)},
                                Code{mov(r1, 0), load(BPF_DW, r0, r1, 0)},
                                Code{store(BPF_DW, r10, -30000, 1), store(BPF_DW, r10, 64, 1)},
                                Code{mov(r1, 1), mov(r2, 1), call(BPF_FUNC_map_lookup_elem)});
  const Code code{load_map_value(r1, constants), load(BPF_DW, r0, r1, 0),
                  skip_if(BPF_JEQ, r0, 42, invalid), exit_program()};
  CHECK(verdict_of(load_program(code)) == 42);
}

}  // namespace compat
