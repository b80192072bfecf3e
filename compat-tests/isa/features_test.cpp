#include "compat-tests/isa/operands.hpp"
#include "compat-tests/support/compat.hpp"

namespace compat {
namespace {

void check_needs(bool kernel_has_it, const Code& code) {
  const Handle program = load_program({mov(r0, 1), store(BPF_DW, r10, -8, r0), code, returning(2)});
  if (kernel_has_it) {
    CHECK(verdict_of(program) == 2);
    return;
  }
  CHECK_THAT(program, FailsWith(EINVAL));
  CHECK_THAT(program.log,
             Catch::Matchers::Matches("[^]*(unknown opcode|reserved fields|invalid)[^]*"));
}

}  // namespace

TEST_CASE("an instruction that is newer than the kernel is refused, with the verifier's reason") {
  check_needs(has_isa_v4(), instruction(BPF_ALU64 | BPF_END, r0, 0, 0, 16));
  check_needs(has_isa_v4(), instruction(BPF_ALU64 | BPF_DIV | BPF_K, r0, 0, 1, 3));
  check_needs(has_may_goto(), {may_goto(1), mov(r0, 0)});
  check_needs(has_ordered_accesses(), atomic(BPF_DW, abi::kAtomicStoreRelease, r10, -8, r0));
}

}  // namespace compat
