#include "jit/analyse/analysis.hpp"

#include "base/versions/catch.hpp"
#include "jit/analyse/cycles.hpp"
#include "jit/analyse/frame_layout.hpp"
#include "jit/tests/bytecode.hpp"

namespace xb::jit::test {
namespace {

int decoding_error(const Code& code) {
  const Result<Program> program = decode_program(code, 1);
  return program ? 0 : program.error().code;
}

struct Analysed {
  explicit Analysed(const Code& code)
      : job{.instructions = code, .maps = {map_of(BPF_MAP_TYPE_HASH)}},
        program(decode_program(code, 1).value()),
        analysis(program, job, [](const Instruction&) { return Signature{.arguments = 2}; }) {}

  [[nodiscard]] Fact before(u32 instruction, u8 index) const {
    const u32 block = program.block_of[instruction];
    State state = analysis.entry_of(block).value();
    for (u32 next = program.blocks[block].begin; next < instruction; ++next) {
      analysis.step(program.instructions[next], state);
    }
    return state.registers[index];
  }

  protocol::CompileJob job;
  Program program;
  Analysis analysis;
};

}  // namespace

TEST_CASE("decoding splits functions and blocks", "[jit]") {
  const Program program =
      decode_program(Code{call_function(1), kExit, jump_if(BPF_JEQ, 1, 0, 1), set(0, 1), kExit}, 0)
          .value();
  CHECK(program.functions.size() == 2);
  CHECK(program.block_of == std::vector<u32>{0, 0, 1, 2, 3});
  CHECK(program.function_of(4) == 1);
}

TEST_CASE("decoding refuses malformed and unknown code", "[jit]") {
  CHECK(decoding_error({}) == EINVAL);
  CHECK(decoding_error({set(0, 0)}) == EINVAL);
  CHECK(decoding_error({jump_if(BPF_JEQ, 1, 0, 1), kExit}) == EINVAL);
  CHECK(decoding_error({jump_if(BPF_JEQ, 1, 0, -2), kExit}) == EINVAL);
  CHECK(decoding_error({kExit, load_map(1, 0)}) == EINVAL);
  CHECK(decoding_error({load_map(1, 1), kUpperHalf, kExit}) == EINVAL);
  CHECK(decoding_error({jump_if(BPF_JEQ, 1, 0, 1), load_map(1, 0), kUpperHalf, kExit}) == EINVAL);
  CHECK(decoding_error({call_function(2), jump_if(BPF_JEQ, 0, 0, 1), kExit, kExit}) == EINVAL);
  CHECK(decoding_error({set(11, 0), kExit}) == EOPNOTSUPP);
  CHECK(decoding_error({raw(BPF_JMP | BPF_JA | BPF_X), kExit}) == EOPNOTSUPP);
  CHECK(decoding_error({raw(BPF_ALU64 | BPF_MOV | BPF_X, 1, 1, 1, 1), kExit}) == EOPNOTSUPP);
}

TEST_CASE("the analysis follows a pointer through arithmetic, a spill and a call", "[jit]") {
  const Analysed analysed({load(BPF_W, 2, 1, offsetof(xdp_md, data)), add(2, 14),
                           store(BPF_DW, 10, -8, 2), load(BPF_DW, 1, 10, -8), copy(2, 10),
                           call_function(1), kExit, set(0, 0), kExit});
  CHECK(analysed.before(7, 1).pointers() == region::kPacket);
  CHECK(analysed.before(7, 2).pointers() == region::kOuterStack);
}

TEST_CASE("the analysis forgets an offset on which paths disagree", "[jit]") {
  const Analysed analysed({copy(2, 10), copy(3, 10), add(3, -8), jump_if(BPF_JEQ, 1, 0, 1),
                           add(2, -8), set(0, 0), kExit});
  CHECK_FALSE(analysed.before(5, 2).exact_offset().has_value());
  CHECK(analysed.before(5, 3).exact_offset() == -8);
}

TEST_CASE("a frame is exposed only as far as pointers into it get away", "[jit]") {
  const auto layout_for = [](bpf_insn use) {
    const Analysed analysed({store(BPF_DW, 10, -64, 1), load_map(1, 0), kUpperHalf, copy(2, 10),
                             add(2, -16), use, kExit, set(0, 0), kExit});
    return lay_out_frame(analysed.analysis, 0);
  };
  CHECK(layout_for(call_helper(BPF_FUNC_map_lookup_elem)).exposed == 0);
  CHECK(layout_for(call_helper(BPF_FUNC_map_lookup_elem)).size == 64);
  CHECK(layout_for(call_helper(BPF_FUNC_dynptr_data)).exposed == 16);
  CHECK(layout_for(call_function(1)).exposed == kDeepestFrame);
}

TEST_CASE("a backward jump is a cycle only if it can repeat", "[jit]") {
  const auto has_cycle = [](const Code& code) {
    return find_cycles(decode_program(code, 0).value()).any();
  };
  CHECK(has_cycle({add(1, 1), jump_if(BPF_JNE, 1, 0, -2), kExit}));
  CHECK(has_cycle({call_function(1), kExit, call_function(-1), kExit}));
  CHECK_FALSE(has_cycle({jump_if(BPF_JEQ, 1, 0, 1), kExit, raw(BPF_JMP | BPF_JA, 0, 0, -2)}));
}

}  // namespace xb::jit::test
