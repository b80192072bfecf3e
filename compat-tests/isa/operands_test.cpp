#include <cstring>

#include "compat-tests/isa/operands.hpp"
#include "compat-tests/support/compat.hpp"

namespace compat {
namespace {

constexpr i32 kResultsSize = 1200;

// Applies every operation and condition to r6 and r7 (or `immediate`), and stores each result.
Code every_operation(const Code& set_operands, i32 immediate) {
  Code code{packet_pointer(r9, kResultsSize), set_operands};
  i16 offset = 16;
  for (const bpf_insn operation : arithmetic_instructions(r0, r7, immediate)) {
    code += {mov(r0, r6), operation, store(BPF_DW, r9, offset, r0)};
    offset += 8;
  }
  for (const u8 test : kConditions) {
    for (const Source right : {Source(r7), Source(immediate)}) {
      // Fresh operands each time, so that the verifier's paths merge again.
      code += {set_operands, jump_if(test, r6, right, 1),   store(BPF_B, r9, offset++, 1),
               set_operands, jump32_if(test, r6, right, 1), store(BPF_B, r9, offset++, 1)};
    }
  }
  REQUIRE(offset <= kResultsSize);
  return {code, returning(XDP_PASS)};
}

void observe_run(Transcript& transcript, int program, u64 left, u64 right) {
  Bytes packet(kResultsSize);
  std::memcpy(packet.data(), &left, 8);
  std::memcpy(packet.data() + 8, &right, 8);
  const Run run = test_run(program, {.data = packet});
  REQUIRE_THAT(run, Succeeds());
  REQUIRE(run.retval == XDP_PASS);
  transcript.observe(std::to_string(left) + " with " + std::to_string(right), run.data);
}

}  // namespace

TEST_CASE("every operation agrees with the kernel on every pair of edge operands") {
  Transcript transcript;
  for (const u64 right : kEdgeValues) {
    const Handle program = load_program(every_operation(
        {load(BPF_DW, r6, r9, 0), load(BPF_DW, r7, r9, 8)}, static_cast<i32>(right)));
    for (const u64 left : kEdgeValues) observe_run(transcript, program, left, right);
  }
}

TEST_CASE("operations that are undefined in C agree with the kernel on constants too") {
  constexpr u64 kLowest = u64{1} << 63;
  constexpr u64 kMinusOne = ~u64{0};
  constexpr std::pair<u64, u64> kPairs[] = {
      {kLowest, kMinusOne}, {0x8000'0000, kMinusOne}, {kMinusOne, 0}, {kMinusOne, 64}, {5, 32}};
  Transcript transcript;
  for (const auto& [left, right] : kPairs) {
    const Handle program =
        load_program(every_operation({mov64(r6, left), mov64(r7, right)}, static_cast<i32>(right)));
    observe_run(transcript, program, left, right);
  }
}

}  // namespace compat
