#include "jit/analyse/frame_layout.hpp"

#include <algorithm>

#include "jit/analyse/helper_buffers.hpp"

namespace xb::jit {
namespace {

class FrameSurvey {
 public:
  explicit FrameSurvey(const Analysis& analysis) : analysis_(analysis) {}

  void note(const Instruction& instruction, const State& state) {
    switch (instruction.kind) {
      case Kind::load:
        return note_access(state.registers[instruction.src], instruction.offset);
      case Kind::store:
      case Kind::atomic:
        return note_access(state.registers[instruction.dst], instruction.offset);
      case Kind::call_helper:
      case Kind::call_kfunc:
        return note_helper(instruction, state);
      case Kind::call_function:
        return note_function_call(state, kArgumentCount);
      default:
        return;
    }
  }

  [[nodiscard]] FrameLayout layout() const {
    const u32 used = round_up(depth_, 8);
    if (wholly_exposed_) return {.size = kDeepestFrame, .exposed = kDeepestFrame, .used = used};
    return {.size = used, .exposed = static_cast<u32>(round_up(exposed_, 8)), .used = used};
  }

 private:
  void note_access(const Fact& address, i32 displacement) {
    if (const std::optional<i32> offset = address.exact_offset()) {
      depth_ = std::clamp(-(*offset + displacement), depth_, kDeepestFrame);
    } else if (address.may_be(region::kOwnStack)) {
      wholly_exposed_ = true;
    }
  }

  // Bytecode may move a pointer either way, where a helper only reaches upwards from it.
  void note_function_call(const State& state, u8 arguments) {
    for (u8 index = 1; index <= arguments; ++index) {
      note_access(state.registers[index], 0);
      wholly_exposed_ |= state.registers[index].may_be(region::kOwnStack);
    }
  }

  void note_helper(const Instruction& call, const State& state) {
    const std::optional<Signature> signature = analysis_.signature(call);
    if (!signature) return;
    const std::vector<HelperBuffer> copied = helper_buffers(call, state, analysis_.job());
    for (u8 index = 1; index <= signature->arguments; ++index) {
      const Fact& argument = state.registers[index];
      if (argument.may_be(region::kFunction)) note_function_call(state, signature->arguments);
      note_access(argument, 0);
      const auto is_this = [&](const HelperBuffer& buffer) { return buffer.argument == index; };
      if (argument.exact_offset() && std::none_of(copied.begin(), copied.end(), is_this)) {
        exposed_ = std::max(exposed_, -*argument.exact_offset());
      }
    }
  }

  const Analysis& analysis_;
  i32 depth_ = 0;
  i32 exposed_ = 0;
  bool wholly_exposed_ = false;
};

}  // namespace

FrameLayout lay_out_frame(const Analysis& analysis, u32 function) {
  const Program& program = analysis.program();
  FrameSurvey survey(analysis);
  for (u32 block = program.functions[function].begin; block < program.functions[function].end;
       ++block) {
    if (!analysis.entry_of(block)) continue;
    State state = *analysis.entry_of(block);
    for (u32 index = program.blocks[block].begin; index < program.blocks[block].end; ++index) {
      survey.note(program.instructions[index], state);
      if (!analysis.step(program.instructions[index], state)) break;
    }
  }
  return survey.layout();
}

}  // namespace xb::jit
