#include <bpf/libbpf.h>

#include <array>

#include "compat-tests/isa/operands.hpp"
#include "compat-tests/support/compat.hpp"

namespace compat {
namespace {

// The newest kernels cancel a program that runs too long, where older ones take may_goto's jump.
u32 result_when_stopped(u32 if_it_goes_on) { return behaves_as_at_least(7, 3) ? 0 : if_it_goes_on; }

// Leaves in r1 a number that the verifier does not know, and that is 0.
Code unknown_zero() { return {packet_pointer(r9, 8), load(BPF_W, r1, r9, 0)}; }

// Counts the calls until r1, moved by `step` each time, is 5.
Code recursion(i32 step) {
  return {unknown_zero(),
          call_subprogram(1),
          exit_program(),
          mov(r0, 100),
          jump_if(BPF_JEQ, r1, 5, 3),
          add(r1, step),
          call_subprogram(-4),
          add(r0, 1),
          exit_program()};
}

}  // namespace

TEST_CASE("may_goto lets a long loop finish and ends an endless one") {
  SKIP_UNLESS(has_may_goto(), "the kernel lacks may_goto");
  const Code counted{
      unknown_zero(), mov(r0, r1), may_goto(2), add(r0, 1), jump_if(BPF_JLT, r0, 1'000'000, -3),
      exit_program()};
  CHECK(verdict_of(load_program(counted)) == 1'000'000);
  CHECK(verdict_of(load_program({may_goto(1), jump(-2), returning(5)})) == result_when_stopped(5));
}

TEST_CASE("an endless loop in a callback ends") {
  SKIP_UNLESS(has_may_goto(), "the kernel lacks may_goto");
  const Object object = Object::load_only("unbounded", "in_callback");
  CHECK(verdict_of(object.program("in_callback")) == result_when_stopped(5));
  object.write("endless", u32{0});
  CHECK(verdict_of(object.program("in_callback")) == 5);
}

TEST_CASE("a program that is stopped lets go of its lock and its record") {
  SKIP_UNLESS(has_may_goto(), "the kernel lacks may_goto");
  const Object object = Object::load("unbounded");
  CHECK(verdict_of(object.program("holds_lock")) == result_when_stopped(5));
  CHECK(verdict_of(object.program("holds_record")) == result_when_stopped(5));

  object.write("endless", u32{0});
  CHECK(verdict_of(object.program("holds_lock")) == 5);
  CHECK(value_at<std::array<u32, 2>>(object.map("locks"), 0)[1] == 2);
  // A record that stayed reserved would hide the next one.
  REQUIRE(verdict_of(object.program("emits_record")) == 0);
  const auto accept = [](void*, void*, size_t) { return 0; };
  ring_buffer* ring = ring_buffer__new(object.map("records"), accept, nullptr, nullptr);
  REQUIRE(ring != nullptr);
  CHECK(ring_buffer__consume(ring) == 1);
  ring_buffer__free(ring);
}

TEST_CASE("a loop that the verifier cannot bound is cancelled if it does not end") {
  SKIP_BEFORE_LINUX(7, 3, "unbounded loops");
  const auto until_five = [](i32 step) {
    return load_program({unknown_zero(), add(r1, step), jump_if(BPF_JNE, r1, 5, -2), returning(7)});
  };
  CHECK(verdict_of(until_five(1)) == 7);
  CHECK(verdict_of(until_five(2)) == 0);
}

TEST_CASE("recursion returns, or is cancelled if it does not end") {
  SKIP_BEFORE_LINUX(7, 3, "recursion");
  CHECK(verdict_of(load_program(recursion(1))) == 105);
  CHECK(verdict_of(load_program(recursion(2))) == 0);
}

TEST_CASE("a variable offset reaches the bottom of a 2048-byte stack") {
  SKIP_BEFORE_LINUX(7, 3, "large stacks");
  const Code code{unknown_zero(),
                  alu(BPF_AND, r1, 8),
                  add(r1, -2048),
                  alu(BPF_ADD, r1, r10),
                  store(BPF_DW, r1, 0, 9),
                  mov(r6, r1),
                  call(BPF_FUNC_ktime_get_ns),
                  load(BPF_DW, r0, r6, 0),
                  exit_program()};
  CHECK(verdict_of(load_program(code)) == 9);
}

}  // namespace compat
