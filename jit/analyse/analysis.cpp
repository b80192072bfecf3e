#include "jit/analyse/analysis.hpp"

#include <algorithm>
#include <utility>

#include "jit/analyse/frame_layout.hpp"
#include "jit/analyse/map_shapes.hpp"

namespace xb::jit {
namespace {

using namespace region;

Fact operand_of(const Instruction& instruction, const State& state) {
  if (instruction.has_source) return state.registers[instruction.src];
  return {.regions = kScalar, .constant = static_cast<i32>(instruction.immediate)};
}

// `pointer`, moved by a scalar.
Fact moved(const Fact& pointer, std::optional<i32> distance, int direction) {
  Fact result{.regions = pointer.regions, .maps = pointer.maps};
  if (pointer.offset && distance) {
    const i64 offset = *pointer.offset + i64{*distance} * direction;
    if (std::abs(offset) <= kDeepestFrame) result.offset = offset;
  }
  return result;
}

Fact computed(const Instruction& instruction, const State& state) {
  const Fact& left = state.registers[instruction.dst];
  const Fact right = operand_of(instruction, state);
  if (instruction.operation == BPF_MOV && instruction.extends_from == 0) {
    const bool keeps_value = instruction.size == 8 || right.exact_constant().value_or(-1) >= 0;
    return keeps_value ? right : Fact::scalar();
  }
  const bool adds = instruction.operation == BPF_ADD;
  if (instruction.size != 8 || (!adds && instruction.operation != BPF_SUB)) return Fact::scalar();
  if (left.pointers() == 0 && right.pointers() == 0) return Fact::scalar();
  if (right.pointers() == 0) return moved(left, right.exact_constant(), adds ? 1 : -1);
  if (adds && left.pointers() == 0) return moved(right, left.exact_constant(), 1);
  // Either may be the pointer, or the result is the distance between two.
  if (!adds && !right.may_be(kScalar)) return Fact::scalar();
  return {.regions = static_cast<Regions>(left.regions | (adds ? right.regions : 0) | kScalar)};
}

// A fact of one frame, in terms that hold in any other.
Fact in_any_frame(Fact fact) {
  if (fact.may_be(kStack)) fact.regions |= kStack;
  fact.offset.reset();
  return fact;
}

bool is_packet_field(runtime::Context context, i16 offset) {
  if (context == runtime::Context::xdp) return offset <= i16{offsetof(xdp_md, data_meta)};
  return offset == offsetof(__sk_buff, data) || offset == offsetof(__sk_buff, data_end) ||
         offset == offsetof(__sk_buff, data_meta);
}

void return_from_call(State& state, const Fact& result) {
  state.registers[0] = result;
  for (u8 index = 1; index <= kArgumentCount; ++index) state.registers[index] = {};
}

void record_spill(const Instruction& store, State& state) {
  const std::optional<i32> base = state.registers[store.dst].exact_offset();
  // A narrower store leaves a scalar, which every fill allows for.
  if (!base || store.size != 8) return;
  Fact stored = operand_of(store, state);
  if (store.kind == Kind::atomic) stored.join(state.spilled(*base + store.offset));
  state.spill(*base + store.offset, stored);
}

}  // namespace

Analysis::Analysis(const Program& program, const protocol::CompileJob& job,
                   SignatureOf signature_of)
    : program_(program),
      job_(job),
      signature_of_(std::move(signature_of)),
      entries_(program.blocks.size()),
      // Any function may return what a tail call or an extension gives it.
      results_(program.functions.size(), Fact::scalar()),
      calling_blocks_(program.functions.size()) {
  State start;
  start.registers[1].regions = kContext;
  enter_function(0, start);
  while (!pending_blocks_.empty()) visit(pending_blocks_.extract(pending_blocks_.begin()).value());
}

void Analysis::visit(u32 block) {
  State state = *entries_[block];
  const Block& range = program_.blocks[block];
  for (u32 index = range.begin; index < range.end; ++index) {
    propagate(program_.instructions[index], state, block);
    if (!step(program_.instructions[index], state)) return;
  }
  const Instruction& last = program_.instructions[range.end - 1];
  if (last.jumps()) reach(program_.block_of[last.target], state);
  if (last.falls_through()) reach(block + 1, state);
}

// Passes on what an instruction means for other functions.
void Analysis::propagate(const Instruction& instruction, const State& state, u32 block) {
  if (instruction.kind == Kind::call_function) {
    calling_blocks_[program_.function_of(instruction.target)].insert(block);
    enter_function(instruction.target, state);
  } else if (instruction.kind == Kind::load_function) {
    State unknown;
    unknown.registers.fill(Fact::anything());
    // Every helper that calls back passes a map first, but for bpf_loop, which passes a number.
    unknown.registers[1] = {.regions = kScalar | kMap};
    enter_function(instruction.target, unknown);
  } else if (instruction.kind == Kind::exit) {
    const u32 function = program_.blocks[block].function;
    if (!results_[function].join(in_any_frame(state.registers[0]))) return;
    pending_blocks_.insert(calling_blocks_[function].begin(), calling_blocks_[function].end());
  } else if (instruction.kind == Kind::store || instruction.kind == Kind::atomic) {
    note_store(instruction, state);
  }
}

void Analysis::reach(u32 block, const State& state) {
  if (!entries_[block]) {
    entries_[block] = state;
  } else if (!entries_[block]->join(state)) {
    return;
  }
  pending_blocks_.insert(block);
}

void Analysis::enter_function(u32 first_instruction, State arguments) {
  State entry;
  for (u8 index = 1; index <= kArgumentCount; ++index) {
    entry.registers[index] = in_any_frame(arguments.registers[index]);
    entry.registers[index].regions &= ~kOwnStack;
  }
  entry.registers[kFramePointer] = {.regions = kOwnStack, .offset = 0};
  reach(program_.block_of[first_instruction], entry);
}

void Analysis::note_store(const Instruction& store, const State& state) {
  const Fact& address = state.registers[store.dst];
  const Fact stored = operand_of(store, state);
  if (store.size != 8 || stored.pointers() == 0) return;
  if (!address.may_be(kStack) || address.exact_offset()) return;
  if (!stray_spills_.join(in_any_frame(stored))) return;
  for (u32 block = 0; block < entries_.size(); ++block) {
    if (entries_[block]) pending_blocks_.insert(block);
  }
}

bool Analysis::step(const Instruction& instruction, State& state) const {
  Fact& dst = state.registers[instruction.dst];
  switch (instruction.kind) {
    case Kind::arithmetic:
      dst = computed(instruction, state);
      return true;
    case Kind::byte_order:
    case Kind::load_constant:
      dst = Fact::scalar();
      return true;
    case Kind::load:
      dst = loaded(instruction, instruction.src, state);
      return true;
    case Kind::store:
      record_spill(instruction, state);
      return true;
    case Kind::atomic: {
      const Fact fetched = loaded(instruction, instruction.dst, state);
      record_spill(instruction, state);
      if ((instruction.immediate & BPF_FETCH) != 0) {
        state.registers[instruction.immediate == BPF_CMPXCHG ? 0 : instruction.src] = fetched;
      }
      return true;
    }
    case Kind::load_map:
      dst = {.regions = kMap, .maps = MapSet::only(instruction.target)};
      return true;
    case Kind::load_map_value:
      dst = {.regions = values_of(job_.maps[instruction.target])};
      return true;
    case Kind::load_function:
      dst = {.regions = kFunction};
      return true;
    case Kind::load_symbol:
      dst = Fact::scalar();
      return std::any_of(job_.kfuncs.begin(), job_.kfuncs.end(), [&](const protocol::Kfunc& kfunc) {
        return kfunc.btf_id == instruction.target;
      });
    case Kind::load_packet:
      return_from_call(state, Fact::scalar());
      return true;
    case Kind::call_helper:
    case Kind::call_kfunc: {
      const std::optional<Signature> known = signature(instruction);
      if (known) return_from_call(state, helper_result(instruction, *known, state));
      return known.has_value();
    }
    case Kind::call_function:
      return_from_call(state, results_[program_.function_of(instruction.target)]);
      return true;
    default:
      return instruction.kind != Kind::trap;
  }
}

Fact Analysis::loaded(const Instruction& load, u8 base, const State& state) const {
  const Fact& address = state.registers[base];
  if (load.size == 4 && address.may_be(kContext) && is_packet_field(job_.context, load.offset)) {
    return {.regions =
                static_cast<Regions>(address.points_into(kContext) ? kPacket : kPacket | kScalar)};
  }
  if (load.size != 8) return Fact::scalar();
  if (const std::optional<i32> offset = address.exact_offset()) {
    Fact filled = state.spilled(*offset + load.offset);
    filled.join(stray_spills_);
    filled.join(Fact::scalar());  // A helper or a callee may have overwritten the slot.
    return filled;
  }
  if (address.may_be(kOwnStack)) return Fact::anything();
  // The verifier lets no function leave a pointer to its frame in a caller's.
  if (address.may_be(kOuterStack | kContext)) return {.regions = kAnything & ~kOwnStack};
  return Fact::scalar();
}

Fact Analysis::helper_result(const Instruction& call, Signature signature,
                             const State& state) const {
  if (call.kind == Kind::call_helper && call.immediate == BPF_FUNC_map_lookup_elem) {
    return lookup_result(state.registers[1], job_);
  }
  if (call.kind == Kind::call_helper && call.immediate == BPF_FUNC_ringbuf_reserve) {
    return {.regions = kScalar | kLocalValue};
  }
  if (!signature.returns_pointer) return Fact::scalar();
  // Iterators and dynptr slices may hand back a part of the stack that they were given.
  Fact result{.regions = kScalar | kPacket | kAnyValue};
  for (u8 index = 1; index <= signature.arguments; ++index) {
    result.regions |= state.registers[index].regions & kStack;
  }
  return result;
}

}  // namespace xb::jit
