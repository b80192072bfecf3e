#include "compat-tests/isa/generator.hpp"

#include <array>
#include <cstring>

#include "compat-tests/isa/operands.hpp"

// Between statements r0 to r7 hold scalars, and r8 and r9 point at kAreaSize bytes each. r9 is the
// packet. r8 is the map's value, or in a subprogram perhaps a caller's stack.
namespace compat {
namespace {

constexpr i16 kArea = -Generator::kAreaSize;
constexpr i16 kLoopCounter = kArea - 8;
constexpr i16 kSpill = kArea - 16;  // And the slot below.

// The verifier's work may double with each.
constexpr u32 kBranches = 9;

struct Width {
  u8 code;
  i32 bytes;
};
constexpr Width kWidths[] = {{BPF_B, 1}, {BPF_H, 2}, {BPF_W, 4}, {BPF_DW, 8}};

// Until the functions are laid out, a call's immediate is the number of its callee.
Code laid_out(const std::vector<Code>& functions) {
  Code whole;
  std::vector<i32> starts;
  for (const Code& function : functions) {
    starts.push_back(whole.size());
    whole += function;
  }
  for (size_t index = 0; index < whole.size(); ++index) {
    bpf_insn& each = whole.instructions[index];
    if (each.code == (BPF_JMP | BPF_CALL) && each.src_reg == BPF_PSEUDO_CALL) {
      each.imm = starts[each.imm] - index - 1;
    }
  }
  return whole;
}

}  // namespace

u64 Generator::value() {
  const u64 edge = kEdgeValues[below(std::size(kEdgeValues))];
  return below(3) == 0 ? random_() : edge;
}

Bytes Generator::input(size_t size) {
  Bytes bytes(size);
  for (size_t offset = 0; offset < size; offset += 8) {
    const u64 word = value();
    std::memcpy(&bytes[offset], &word, sizeof(word));
  }
  return bytes;
}

Code Generator::program() {
  function_count_ = 1 + below(3);
  branches_left_ = kBranches;
  std::vector<Code> functions;
  functions.reserve(function_count_);
  for (u32 index = 0; index < function_count_; ++index) functions.push_back(function(index));
  return laid_out(functions);
}

Code Generator::function(u32 index) {
  Code code = index == 0 ? Code{packet_pointer(r9, kPacketSize), load_map_value(r8, array_)}
                         : Code{mov(r8, r4), mov(r9, r5)};
  for (i16 offset = 0; offset < kAreaSize; offset += 8) {
    code += {load(BPF_DW, r0, r9, offset), store(BPF_DW, r10, kArea + offset, r0)};
  }
  for (u8 each = r0; each <= r7; ++each) {
    const auto dst = static_cast<Register>(each);
    if (index != 0 && dst >= r1 && dst <= r3) continue;  // Arguments.
    code += below(4) == 0 ? mov64(dst, value()) : load(BPF_DW, dst, r9, 8 * below(8));
  }

  const Scope scope{.function = index};
  code += statements(4 + below(20), scope);
  // The verifier refuses a function that nothing calls.
  if (index + 1 < function_count_) code += function_call(scope);
  code += statements(4 + below(20), scope);

  for (u8 each = r0; each <= r7; ++each) {
    const auto src = static_cast<Register>(each);
    code += index == 0 ? store(BPF_DW, r9, kAreaSize + 8 * each, src) : alu(BPF_ADD, r0, src);
  }
  for (i16 offset = 0; offset < kAreaSize; offset += 8) {
    code += load(BPF_DW, r1, r10, kArea + offset);
    code += index == 0 ? store(BPF_DW, r9, 2 * kAreaSize + offset, r1) : alu(BPF_XOR, r0, r1);
  }
  return {code, exit_program()};
}

Code Generator::statements(u32 count, Scope scope) {
  Code code;
  while (count-- > 0) code += statement(scope);
  return code;
}

Code Generator::statement(Scope scope) {
  const u64 dice = below(100);
  if (dice < 45) return arithmetic();
  if (dice < 48) return mov64(scalar(), value());
  if (dice < 70) return access();
  if (dice < 76) return atomic_access();
  if (dice < 79) return spilled_pointers();
  if (branches_left_ == 0 || scope.depth == 3) return arithmetic();
  --branches_left_;
  ++scope.depth;
  if (dice < 92) return choice(scope);
  if (dice < 96) return helper_call();
  if (scope.in_loop) return arithmetic();
  if (dice < 98 && scope.function + 1 < function_count_) return function_call(scope);
  return loop(scope);
}

Code Generator::arithmetic() {
  const Register dst = scalar();
  const Register src = scalar();
  const std::vector<bpf_insn> all = arithmetic_instructions(dst, src, static_cast<i32>(value()));
  return all[below(all.size())];
}

Generator::Address Generator::address(i32 size, Register borrowed) {
  const Register base = std::array{r8, r9, r10}[below(3)];
  const i16 start = base == r10 ? kArea : 0;
  // r8 may be a stack too.
  const i32 step = base != r9 ? size : 1;
  const i16 offset = below((kAreaSize / 2 - size) / step + 1) * step;
  const i16 half = below(2) * kAreaSize / 2;
  Address result{.base = borrowed, .offset = offset};
  switch (below(8)) {
    case 0:  // A variable offset, with the scalar on the left.
      result.setup = {alu(BPF_AND, borrowed, kAreaSize / 2 - size), alu(BPF_ADD, borrowed, base),
                      add(borrowed, start)};
      // The verifier learns a packet's extent only from comparisons.
      if (base != r9) return result;
      [[fallthrough]];
    case 1:
      result.setup = {mov(borrowed, base), add(borrowed, start + half)};
      return result;
    case 2:  // Either of two regions.
      if (branches_left_ == 0) break;
      --branches_left_;
      result.setup = {jump_if(BPF_JSET, borrowed, 1, 3), stack_address(borrowed, kArea + half),
                      jump(1), mov(borrowed, base == r10 ? r8 : base)};
      result.offset -= offset % size;
      return result;
    default:
      break;
  }
  return {.base = base, .offset = static_cast<i16>(start + half + offset)};
}

Code Generator::access() {
  const Width width = kWidths[below(4)];
  const Register borrowed = scalar();
  const Register data = scalar_other_than(borrowed);
  const Address at = address(width.bytes, borrowed);
  Code code = at.setup;
  const u64 dice = below(6);
  if (dice == 0 && width.bytes < 8 && has_isa_v4()) {
    code += instruction(BPF_LDX | abi::kModeMemSx | width.code, data, at.base, at.offset, 0);
  } else if (dice < 3) {
    code += load(width.code, data, at.base, at.offset);
  } else {
    code += store(width.code, at.base, at.offset,
                  dice == 3 ? Source(static_cast<i32>(value())) : Source(data));
  }
  if (at.base == borrowed) code += load(BPF_DW, borrowed, r9, 8 * below(8));
  return code;
}

Code Generator::atomic_access() {
  constexpr i32 kOperations[] = {BPF_ADD,  BPF_ADD | BPF_FETCH, BPF_AND, BPF_AND | BPF_FETCH,
                                 BPF_OR,   BPF_OR | BPF_FETCH,  BPF_XOR, BPF_XOR | BPF_FETCH,
                                 BPF_XCHG, BPF_CMPXCHG};
  const bool ordered = below(4) == 0 && has_ordered_accesses();
  const Width width = ordered ? kWidths[below(4)] : kWidths[2 + below(2)];
  const Register base = below(2) == 0 ? r8 : r10;
  const i16 offset = (base == r10 ? kArea : 0) + below(kAreaSize / width.bytes) * width.bytes;
  const Register data = scalar();
  if (ordered && below(2) == 0) {
    return instruction(BPF_STX | BPF_ATOMIC | width.code, data, base, offset,
                       abi::kAtomicLoadAcquire);
  }
  const i32 operation =
      ordered ? abi::kAtomicStoreRelease : kOperations[below(std::size(kOperations))];
  // A comparison with a random value would never succeed.
  const bool matches = operation == BPF_CMPXCHG && below(2) == 0;
  return {matches ? load(width.code, r0, base, offset) : Code{},
          atomic(width.code, operation, base, offset, data)};
}

// Sends pointers through the stack, as a compiler that is short of registers does.
Code Generator::spilled_pointers() {
  const Register borrowed = scalar();
  const Register kept = below(2) == 0 ? r8 : r9;
  const i16 offset = 8 * below(8);
  Code code{store(BPF_DW, r10, kSpill, kept), stack_address(kept, kArea + offset),
            store(BPF_DW, r10, kSpill - 8, kept)};
  code += arithmetic();
  return {code, load(BPF_DW, kept, r10, kSpill), load(BPF_DW, borrowed, r10, kSpill - 8),
          store(BPF_W, borrowed, 4, scalar_other_than(borrowed)),
          load(BPF_DW, borrowed, borrowed, 0)};
}

bpf_insn Generator::condition(i16 offset) {
  const u8 test = kConditions[below(std::size(kConditions))];
  const Register left = scalar();
  const Source right = below(2) == 0 ? Source(scalar()) : Source(static_cast<i32>(value()));
  return below(2) == 0 ? jump_if(test, left, right, offset) : jump32_if(test, left, right, offset);
}

Code Generator::choice(Scope scope) {
  const Code first = statements(1 + below(4), scope);
  const Code second = statements(1 + below(4), scope);
  if (below(2) == 0) return {condition(first.size()), first, second};
  const bpf_insn over_second = below(2) == 0 && has_isa_v4()
                                   ? instruction(BPF_JMP32 | BPF_JA, 0, 0, 0, second.size())
                                   : jump(second.size());
  return {condition(first.size() + 1), first, over_second, second};
}

Code Generator::loop(Scope scope) {
  scope.in_loop = true;
  const Register borrowed = scalar();
  Code body = statements(1 + below(4), scope);
  body += {store(BPF_DW, r10, kSpill, borrowed),
           load(BPF_DW, borrowed, r10, kLoopCounter),
           add(borrowed, -1),
           store(BPF_DW, r10, kLoopCounter, borrowed),
           jump_if(BPF_JEQ, borrowed, 0, 2),
           load(BPF_DW, borrowed, r10, kSpill)};
  const i32 rounds = 2 + below(3);
  return {mov(borrowed, rounds), store(BPF_DW, r10, kLoopCounter, borrowed), body,
          jump(-static_cast<i16>(body.size()) - 1)};
}

Code Generator::forget_arguments() {
  Code code;
  for (const Register each : {r1, r2, r3, r4, r5}) code += load(BPF_DW, each, r9, 8 * below(8));
  return code;
}

Code Generator::helper_call() {
  const i16 key = kArea + 4 * below(kAreaSize / 4);
  const Code arguments{alu(BPF_AND, r0, 1), store(BPF_W, r10, key, r0), load_map(r1, array_),
                       stack_address(r2, key)};
  if (below(2) == 0) {
    // Older kernels return an int, and do not extend its sign.
    const Code result = kernel_at_least(6, 4) ? Code{} : alu32(BPF_MOV, r0, r0);
    return {arguments, stack_address(r3, kArea), mov(r4, BPF_ANY), call(BPF_FUNC_map_update_elem),
            result,    forget_arguments()};
  }
  const Code use{store(BPF_W, r0, 4 * below(kAreaSize / 4), r6),
                 load(BPF_DW, r0, r0, 8 * below(kAreaSize / 8))};
  return {arguments, call(BPF_FUNC_map_lookup_elem), skip_if(BPF_JEQ, r0, 0, use),
          forget_arguments()};
}

Code Generator::function_call(Scope scope) {
  return {below(2) == 0 ? stack_address(r4, kArea) : mov(r4, r8), mov(r5, r9),
          call_subprogram(scope.function + 1), forget_arguments()};
}

}  // namespace compat
