// Maps that an XDP program and a tc program both use.
#include <bpf/libbpf.h>
#include <sys/mman.h>

#include <memory>

#include "compat-tests/kernel/fixture.hpp"

namespace compat {
namespace {

constexpr u64 kKey = 0;  // Also an array's index, and the prefix that matches all.

Handle create_kind(u32 type, u32 flags = 0) {
  const bool is_array = type == BPF_MAP_TYPE_ARRAY || type == BPF_MAP_TYPE_PERCPU_ARRAY;
  return create_map({.type = type,
                     .key_size = is_array ? 4U : 8U,
                     .value_size = 8,
                     .max_entries = 1024,
                     .flags = type == BPF_MAP_TYPE_LPM_TRIE ? BPF_F_NO_PREALLOC : flags,
                     .name = "shared"});
}

bool is_per_cpu(u32 type) {
  return type == BPF_MAP_TYPE_PERCPU_ARRAY || type == BPF_MAP_TYPE_PERCPU_HASH;
}

void set_everywhere(int map, u64 value) {
  must(update(map, kKey, std::vector<u64>(libbpf_num_possible_cpus(), value)), "update");
}

// Looks up in the map at r1, copies the value to `seen`, and adds `added` to it.
Code use_value(int seen, i32 added) {
  const Code write = added != 0 ? Code{mov(r1, added), atomic(BPF_DW, BPF_ADD, r0, 0, r1)} : Code{};
  return {store(BPF_DW, r10, -8, 0),
          stack_address(r2, -8),
          call(BPF_FUNC_map_lookup_elem),
          mov(r7, 0),
          skip_if(BPF_JEQ, r0, 0, {load(BPF_DW, r7, r0, 0), write}),
          load_map_value(r1, seen),
          store(BPF_DW, r1, 0, r7)};
}

struct Both : Hooks {
  // Each returns the first failure.
  Outcome start_xdp(const Code& body) {
    const Handle program = load_program({body, returning(XDP_PASS)});
    if (!program.ok()) return program;
    xdp_link = link_xdp(program, v0);
    return xdp_link;
  }
  Outcome start_tc(const Code& body) {
    const Handle program = load_tc(body);
    if (!program.ok()) return program;
    tc_link = link_tc(program, v0);
    return tc_link;
  }
  void check_both_see(u64 value) const {
    send_one();
    CHECK(value_at<u64>(xdp_saw, 0) == value);
    CHECK(value_at<u64>(tc_saw, 0) == value);
  }

  Handle xdp_saw = create_array({.value_size = 8, .max_entries = 1});
  Handle tc_saw = create_array({.value_size = 8, .max_entries = 1});
  Handle xdp_link;
  Handle tc_link;
};

}  // namespace

TEST_CASE_METHOD(Both,
                 "a map is coherent between XDP and tc, or the second is refused by its name") {
  NEEDS_TCX();
  const u32 type = GENERATE(BPF_MAP_TYPE_ARRAY, BPF_MAP_TYPE_PERCPU_ARRAY, BPF_MAP_TYPE_HASH,
                            BPF_MAP_TYPE_PERCPU_HASH, BPF_MAP_TYPE_LRU_HASH, BPF_MAP_TYPE_LPM_TRIE);
  const auto [xdp_adds, tc_adds] = GENERATE(table<i32, i32>({{0, 0}, {1, 0}, {1, 10}, {0, 10}}));
  const bool xdp_is_first = GENERATE(true, false);
  CAPTURE(type, xdp_adds, tc_adds, xdp_is_first);
  const Handle map = create_kind(type);
  set_everywhere(map, 100);
  const Code xdp = {load_map(r1, map), use_value(xdp_saw, xdp_adds)};
  const Code tc = {load_map(r1, map), use_value(tc_saw, tc_adds)};
  REQUIRE_THAT(xdp_is_first ? start_xdp(xdp) : start_tc(tc), Succeeds());
  const Outcome second = xdp_is_first ? start_tc(tc) : start_xdp(xdp);

  const bool is_written = xdp_adds + tc_adds != 0 || type == BPF_MAP_TYPE_LRU_HASH;
  const bool is_refused = under_broker() && is_written && type != BPF_MAP_TYPE_ARRAY;
  REQUIRE_THAT(second, FailsWith(!is_refused ? 0 : xdp_is_first ? EOPNOTSUPP : EINVAL));
  if (is_refused && !xdp_is_first)
    CHECK_THAT(second.log, Catch::Matchers::ContainsSubstring("map 'shared'"));

  const bool xdp_runs = !is_refused || xdp_is_first;
  const bool tc_runs = !is_refused || !xdp_is_first;
  const u64 by_xdp = xdp_runs ? xdp_adds : 0;
  const u64 cpus = is_per_cpu(type) ? libbpf_num_possible_cpus() : 1;
  for (const u64 start : {100, 200}) {
    if (start != 100) set_everywhere(map, start);
    send_one();
    if (xdp_runs) CHECK(value_at<u64>(xdp_saw, 0) == start);
    if (tc_runs) CHECK(value_at<u64>(tc_saw, 0) == start + by_xdp);
    const u64 total = is_per_cpu(type) ? sum_over_cpus(map, kKey) : value_at<u64>(map, kKey);
    CHECK(total == cpus * start + by_xdp + (tc_runs ? tc_adds : 0));
  }
}

TEST_CASE_METHOD(Both, "what the control plane deletes goes from both sides") {
  NEEDS_TCX();
  const Handle map = create_kind(GENERATE(BPF_MAP_TYPE_HASH, BPF_MAP_TYPE_LPM_TRIE));
  REQUIRE_THAT(start_xdp({load_map(r1, map), use_value(xdp_saw, 0)}), Succeeds());
  REQUIRE_THAT(start_tc({load_map(r1, map), use_value(tc_saw, 0)}), Succeeds());
  set_everywhere(map, 7);
  check_both_see(7);
  REQUIRE_THAT(erase(map, kKey), Succeeds());
  check_both_see(0);
}

TEST_CASE_METHOD(Both, "a mapped array is one memory for its client, XDP and tc") {
  NEEDS_TCX();
  const Handle map = create_kind(BPF_MAP_TYPE_ARRAY, BPF_F_MMAPABLE);
  const std::unique_ptr<u64, void (*)(u64*)> value(
      static_cast<u64*>(::mmap(nullptr, 8, PROT_READ | PROT_WRITE, MAP_SHARED, map, 0)),
      [](u64* mapped) { ::munmap(mapped, 8); });
  REQUIRE(value.get() != MAP_FAILED);
  REQUIRE_THAT(start_xdp({load_map(r1, map), use_value(xdp_saw, 1)}), Succeeds());
  REQUIRE_THAT(start_tc({load_map(r1, map), use_value(tc_saw, 10)}), Succeeds());
  *value = 500;
  send_one();
  CHECK(*value == 511);
}

TEST_CASE_METHOD(Both, "both sides follow a map of maps") {
  NEEDS_TCX();
  const u32 type = GENERATE(BPF_MAP_TYPE_ARRAY, BPF_MAP_TYPE_HASH);
  const Handle outer =
      create_map({.type = GENERATE(BPF_MAP_TYPE_ARRAY_OF_MAPS, BPF_MAP_TYPE_HASH_OF_MAPS),
                  .inner_map = create_kind(type)});
  const auto through_outer = [&](int seen) -> Code {
    return {lookup_in(outer, 0), skip_if(BPF_JEQ, r0, 0, {mov(r1, r0), use_value(seen, 0)})};
  };
  REQUIRE_THAT(start_xdp(through_outer(xdp_saw)), Succeeds());
  REQUIRE_THAT(start_tc(through_outer(tc_saw)), Succeeds());
  for (const u64 value : {1, 2}) {
    const Handle inner = create_kind(type);
    set_everywhere(inner, value);
    REQUIRE_THAT(update(outer, 0, inner.fd()), Succeeds());
    check_both_see(value);
    set_everywhere(inner, 10 * value);
    check_both_see(10 * value);
  }
}

TEST_CASE_METHOD(Both, "queues, stacks and Bloom filters serve one side") {
  NEEDS_TCX();
  const u32 type = GENERATE(BPF_MAP_TYPE_QUEUE, BPF_MAP_TYPE_STACK, BPF_MAP_TYPE_BLOOM_FILTER);
  const Handle map = create_map({.type = type, .key_size = 0, .value_size = 8});
  const Code push = {store(BPF_DW, r10, -8, 5), load_map(r1, map), stack_address(r2, -8),
                     mov(r3, 0), call(BPF_FUNC_map_push_elem)};
  REQUIRE_THAT(start_tc(push), Succeeds());
  CHECK_THAT(start_xdp(push), FailsWith(under_broker() ? EINVAL : 0));
  send_one();
  u64 value = type == BPF_MAP_TYPE_BLOOM_FILTER ? 5 : 0;
  CHECK_THAT(lookup(map, nullptr, &value), Succeeds());
  CHECK(value == 5);
}

TEST_CASE_METHOD(Both, "both sides feed one reader") {
  NEEDS_TCX();
  const bool is_ring = GENERATE(true, false);
  const Handle map =
      is_ring
          ? create_map(
                {.type = BPF_MAP_TYPE_RINGBUF, .key_size = 0, .value_size = 0, .max_entries = 4096})
          : create_map({.type = BPF_MAP_TYPE_PERF_EVENT_ARRAY,
                        .max_entries = static_cast<u32>(libbpf_num_possible_cpus())});
  const auto output = [&](i32 word) -> Code {
    if (is_ring) {
      return {store(BPF_DW, r10, -8, word),
              load_map(r1, map),
              stack_address(r2, -8),
              mov(r3, 8),
              mov(r4, 0),
              call(BPF_FUNC_ringbuf_output)};
    }
    return {store(BPF_DW, r10, -8, word), load_map(r2, map), mov64(r3, BPF_F_CURRENT_CPU),
            stack_address(r4, -8),        mov(r5, 8),        call(BPF_FUNC_perf_event_output)};
  };
  u32 sum = 0;
  const auto on_record = [](void* total, void* record, size_t /*size*/) {
    *static_cast<u32*>(total) += *static_cast<u32*>(record);
    return 0;
  };
  const auto on_sample = [](void* total, int /*cpu*/, void* sample, u32 /*size*/) {
    *static_cast<u32*>(total) += *static_cast<u32*>(sample);
  };
  const std::unique_ptr<ring_buffer, void (*)(ring_buffer*)> ring(
      is_ring ? ring_buffer__new(map, on_record, &sum, nullptr) : nullptr, ring_buffer__free);
  const std::unique_ptr<perf_buffer, void (*)(perf_buffer*)> perf(
      is_ring ? nullptr : perf_buffer__new(map, 1, on_sample, nullptr, &sum, nullptr),
      perf_buffer__free);
  REQUIRE((ring || perf));
  REQUIRE_THAT(start_xdp(output(1)), Succeeds());
  REQUIRE_THAT(start_tc(output(100)), Succeeds());
  for (int frame = 0; frame < 3; ++frame) send_one();
  wait_until([&] {
    is_ring ? ring_buffer__poll(ring.get(), 100) : perf_buffer__poll(perf.get(), 100);
    return sum >= 303;
  });
  CHECK(sum == 303);
}

TEST_CASE_METHOD(Hooks, "a tc program's tail calls follow its program array") {
  NEEDS_TCX();
  const Handle programs = create_map({.type = BPF_MAP_TYPE_PROG_ARRAY});
  REQUIRE_THAT(update(programs, 0, load_tc(count_in(counter)).fd()), Succeeds());
  const Handle link =
      link_tc(load_tc({load_map(r2, programs), mov(r3, 0), call(BPF_FUNC_tail_call)}), v0);
  REQUIRE_THAT(link, Succeeds());
  send_one();
  REQUIRE_THAT(update(programs, 0, load_tc({count_in(counter), count_in(counter)}).fd()),
               Succeeds());
  send_one();
  REQUIRE_THAT(erase(programs, 0), Succeeds());
  send_one();
  CHECK(value_at<u64>(counter, 0) == 3);
}

}  // namespace compat
