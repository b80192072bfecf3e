#include <cstring>

#include "base/files.hpp"
#include "compat-tests/maps/sequence.hpp"
#include "compat-tests/maps/value_types.hpp"

namespace compat {
namespace {

// The frame tells the program which helper to call and how, and carries back what happened.
struct Order {
  u64 helper = 0;
  u64 argument = 0;  // Flags, or a CPU.
  i64 result = 0;    // For a lookup, whether it found a value.
  u8 key[40] = {};
  u8 value[24] = {};
};
constexpr i16 kOrderOnStack = -static_cast<i16>(sizeof(Order));

// Copies the value, but for a spin lock or timer, into the frame, and then changes its last byte.
Code report_value(const MapSpec& spec) {
  Code found = store(BPF_DW, r6, offsetof(Order, result), 1);
  const i16 last = spec.value_size - 1;
  for (i16 offset = spec.btf != 0 ? last : 0; offset <= last; ++offset) {
    found += {load(BPF_B, r1, r0, offset), store(BPF_B, r6, offsetof(Order, value) + offset, r1)};
  }
  found += {add(r1, 1), store(BPF_B, r0, last, r1)};
  return skip_if(BPF_JEQ, r0, 0, found);
}

Code obey(const MapSpec& spec, int map, int helper) {
  const Code key = stack_address(r2, kOrderOnStack + i16{offsetof(Order, key)});
  const i16 value = kOrderOnStack + i16{offsetof(Order, value)};
  const auto argument = [](Register to) { return load(BPF_DW, to, r6, offsetof(Order, argument)); };
  Code code = load_map(r1, map);
  if (helper == BPF_FUNC_map_lookup_elem || helper == BPF_FUNC_map_lookup_percpu_elem) {
    return {code, key, argument(r3), call(helper), report_value(spec)};
  }
  code += is_keyless(spec.type) ? Code{stack_address(r2, value), argument(r3)}
                                : Code{key, stack_address(r3, value), argument(r4)};
  code += {call(helper), store(BPF_DW, r6, offsetof(Order, result), r0)};
  for (i16 offset = 0; offset < static_cast<i16>(sizeof(Order::value)); offset += 8) {
    code += {load(BPF_DW, r1, r10, value + offset),
             store(BPF_DW, r6, offsetof(Order, value) + offset, r1)};
  }
  return code;
}

Handle load_servant(const MapSpec& spec, int map, const std::vector<int>& helpers) {
  Code code = {load(BPF_W, r6, r1, offsetof(xdp_md, data)),
               load(BPF_W, r2, r1, offsetof(xdp_md, data_end)), mov(r3, r6), add(r3, sizeof(Order)),
               skip_if(BPF_JLE, r3, r2, returning(XDP_ABORTED))};
  for (i16 offset = 0; offset < i16{sizeof(Order)}; offset += 8) {
    code += {load(BPF_DW, r1, r6, offset), store(BPF_DW, r10, kOrderOnStack + offset, r1)};
  }
  code += load(BPF_DW, r7, r6, offsetof(Order, helper));
  for (const int helper : helpers) {
    code += skip_if(BPF_JNE, r7, helper, {obey(spec, map, helper), returning(XDP_PASS)});
  }
  return load_program({code, returning(XDP_DROP)});
}

std::vector<int> helpers_for(u32 type) {
  if (type == BPF_MAP_TYPE_BLOOM_FILTER) return {BPF_FUNC_map_push_elem, BPF_FUNC_map_peek_elem};
  if (is_keyless(type))
    return {BPF_FUNC_map_push_elem, BPF_FUNC_map_pop_elem, BPF_FUNC_map_peek_elem};
  std::vector<int> helpers = {BPF_FUNC_map_lookup_elem, BPF_FUNC_map_update_elem,
                              BPF_FUNC_map_delete_elem};
  if (is_per_cpu(type)) helpers.push_back(BPF_FUNC_map_lookup_percpu_elem);
  return helpers;
}

Order random_order(Sequence& sequence, const MapSpec& spec, const std::vector<int>& helpers) {
  Dice& dice = sequence.dice();
  Order order{.helper = static_cast<u64>(helpers[dice.below(dice.one_in(4) ? helpers.size() : 2)])};
  order.argument = dice.one_in(8) ? dice.pick<u64>({3, 4, 5, 6, 8, 16, u64{1} << 32})
                                  : dice.pick<u64>({BPF_ANY, BPF_ANY, BPF_NOEXIST, BPF_EXIST});
  const Bytes key = sequence.random_key();
  std::copy(key.begin(), key.end(), order.key);
  Bytes value = dice.bytes(sizeof(order.value));
  if (spec.type == BPF_MAP_TYPE_BLOOM_FILTER) value.assign(value.size(), dice.below(40));
  std::copy(value.begin(), value.end(), order.value);
  return order;
}

// A program and a client take turns on one map.
void observe_helpers(Transcript& transcript, const MapSpec& spec, u32 rounds) {
  Sequence sequence(transcript, spec);
  const std::vector<int> helpers = helpers_for(spec.type);
  const Handle servant = load_servant(spec, sequence.map(), helpers);
  REQUIRE_THAT(servant, Succeeds());
  for (u32 round = 0; round < rounds * number_from_environment("COMPAT_MAP_SCALE", 1); ++round) {
    const OnCpu cpu(sequence.dice().below(std::min(xb::possible_cpus(), 2U)));
    for (int count = 0; count < 20; ++count) {
      const Order order = random_order(sequence, spec, helpers);
      const Run run = test_run(servant, {.data = {bytes_of(order).begin(), bytes_of(order).end()}});
      REQUIRE(run.retval == XDP_PASS);
      transcript.observe("type " + std::to_string(spec.type) + " order", run.data);
    }
    sequence.step();
  }
  sequence.observe_contents();
}

}  // namespace

TEST_CASE("the map helpers give Linux's results for random keys and flags") {
  COMPARE_WITH_LINUX(7, 3);
  Transcript transcript;
  const ValueTypes types;
  for (const MapSpec& spec : std::initializer_list<MapSpec>{
           {BPF_MAP_TYPE_ARRAY, 4, 13, 5},
           {BPF_MAP_TYPE_PERCPU_ARRAY, 4, 8, 3},
           {BPF_MAP_TYPE_HASH, 37, 7, 10},
           {BPF_MAP_TYPE_PERCPU_HASH, 3, 16, 6},
           {BPF_MAP_TYPE_LPM_TRIE, 8, 4, 20, BPF_F_NO_PREALLOC},
           {BPF_MAP_TYPE_LPM_TRIE, 20, 9, 20, BPF_F_NO_PREALLOC},
           {BPF_MAP_TYPE_QUEUE, 0, 11, 3},
           {BPF_MAP_TYPE_STACK, 0, 24, 3},
           {BPF_MAP_TYPE_BLOOM_FILTER, 0, 5, 10'000},
           types.typed({.type = BPF_MAP_TYPE_HASH, .max_entries = 4}, "int", "locked"),
           types.typed({.type = BPF_MAP_TYPE_ARRAY, .max_entries = 4}, "int", "locked"),
       }) {
    observe_helpers(transcript, spec, 10);
  }
}

TEST_CASE("a program's lookups decide what an LRU map evicts, as on Linux") {
  COMPARE_WITH_LINUX(7, 3);
  Transcript transcript;
  observe_helpers(transcript, {BPF_MAP_TYPE_LRU_HASH, 16, 8, 20}, 30);
  observe_helpers(transcript, {BPF_MAP_TYPE_LRU_HASH, 4, 8, 200}, 100);
  observe_helpers(transcript, {BPF_MAP_TYPE_LRU_HASH, 4, 4, 20, BPF_F_NO_COMMON_LRU}, 30);
  observe_helpers(transcript, {BPF_MAP_TYPE_LRU_PERCPU_HASH, 4, 8, 10}, 30);
}

TEST_CASE("for_each_map_elem visits every element until the callback stops it") {
  const Object object = Object::load_only("users", "sum_elements");
  const auto run = [&](u32 limit, u64 flags) {
    object.write("visit_limit", limit);
    object.write("visit_flags", flags);
    REQUIRE(verdict_of(object.program("sum_elements")) == XDP_PASS);
    return object.read<std::array<i64, 3>>("visit_results");
  };
  using Results = std::array<i64, 3>;  // The counts for the array and the hash, and the sum.
  CHECK(run(100, 0) == Results{4, 0, 6});
  for (u32 key = 1; key <= 30; ++key) must(update(object.map("table"), key, u64{100}), "update");
  // Older kernels return an int, and do not extend its sign.
  const i64 refused = behaves_as_at_least(6, 4) ? i64{-EINVAL} : i64{static_cast<u32>(-EINVAL)};
  CHECK(run(100, 1) == Results{refused, refused, 0});
  CHECK(run(100, 0) == Results{4, 30, 6 + 30 * 31 / 2 + 3000});
  // The callback has deleted the odd keys on its way.
  CHECK(run(100, 0) == Results{4, 15, 6 + 15 * 16 + 1500});
  const Results stopped = run(2, 0);
  CHECK(stopped[0] == 2);
  CHECK(stopped[1] == 1);
}

}  // namespace compat
