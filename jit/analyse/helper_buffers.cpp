#include "jit/analyse/helper_buffers.hpp"

#include "jit/analyse/map_shapes.hpp"

namespace xb::jit {
namespace {

constexpr i64 kLargestCopy = 128;

enum class SizedBy : u8 { map_key, map_value, next_argument, word };

struct BufferRule {
  u32 helper;
  u8 argument;
  SizedBy sized_by;
  bool written = false;
};

// Only helpers that neither keep nor return the address may be listed. The verifier lets none
// of these arguments be null unless its size is 0.
constexpr BufferRule kBufferRules[] = {
    {BPF_FUNC_map_lookup_elem, 2, SizedBy::map_key},
    {BPF_FUNC_map_lookup_percpu_elem, 2, SizedBy::map_key},
    {BPF_FUNC_map_update_elem, 2, SizedBy::map_key},
    {BPF_FUNC_map_update_elem, 3, SizedBy::map_value},
    {BPF_FUNC_map_delete_elem, 2, SizedBy::map_key},
    {BPF_FUNC_map_push_elem, 2, SizedBy::map_value},
    {BPF_FUNC_map_pop_elem, 2, SizedBy::map_value, true},
    {BPF_FUNC_map_peek_elem, 2, SizedBy::map_value, true},
    {BPF_FUNC_csum_diff, 1, SizedBy::next_argument},
    {BPF_FUNC_csum_diff, 3, SizedBy::next_argument},
    {BPF_FUNC_trace_printk, 1, SizedBy::next_argument},
    {BPF_FUNC_trace_vprintk, 3, SizedBy::next_argument},
    {BPF_FUNC_perf_event_output, 4, SizedBy::next_argument},
    {BPF_FUNC_ringbuf_output, 2, SizedBy::next_argument},
    {BPF_FUNC_strncmp, 1, SizedBy::next_argument},
    {BPF_FUNC_fib_lookup, 2, SizedBy::next_argument, true},
    {BPF_FUNC_check_mtu, 3, SizedBy::word, true},
    {BPF_FUNC_xdp_load_bytes, 3, SizedBy::next_argument, true},
    {BPF_FUNC_xdp_store_bytes, 3, SizedBy::next_argument},
};

// 0 if it is unknown.
i64 buffer_size(const BufferRule& rule, const State& state, const protocol::CompileJob& job) {
  if (rule.sized_by == SizedBy::word) return sizeof(u32);
  if (rule.sized_by == SizedBy::next_argument) {
    return state.registers[rule.argument + 1].exact_constant().value_or(0);
  }
  const CommonShape shape(state.registers[1], job);
  return (rule.sized_by == SizedBy::map_key ? shape.key_size() : shape.value_size()).value_or(0);
}

}  // namespace

std::vector<HelperBuffer> helper_buffers(const Instruction& call, const State& state,
                                         const protocol::CompileJob& job) {
  std::vector<HelperBuffer> buffers;
  if (call.kind != Kind::call_helper) return buffers;
  for (const BufferRule& rule : kBufferRules) {
    if (rule.helper != call.immediate) continue;
    if (!state.registers[rule.argument].points_into(region::kStack)) continue;
    const i64 size = buffer_size(rule, state, job);
    if (size <= 0 || size > kLargestCopy) continue;
    buffers.push_back({rule.argument, static_cast<u32>(size), rule.written});
  }
  return buffers;
}

}  // namespace xb::jit
