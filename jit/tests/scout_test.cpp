#include <llvm/IR/Module.h>

#include "base/versions/catch.hpp"
#include "dataplane/frames/burst.hpp"
#include "dataplane/frames/low_memory.hpp"
#include "dataplane/objects/program_run.hpp"
#include "jit/compile.hpp"
#include "jit/tests/bytecode.hpp"
#include "protocol/native_object.hpp"
#include "runtime/maps/access.hpp"

namespace xb::jit::test {
namespace {

Code joined(std::initializer_list<Code> parts) {
  Code code;
  for (const Code& part : parts) code.insert(code.end(), part.begin(), part.end());
  return code;
}

// Of the key at r10 - 4.
Code look_up_in(i32 map) {
  return {load_map(1, map), kUpperHalf, copy(2, 10), add(2, -4),
          call_helper(BPF_FUNC_map_lookup_elem)};
}

// Takes a key from the frame, which r7 points at. Then come `first`, a lookup in the large map 0,
// and an update of it. Map 1 is a small array.
protocol::CompileJob flow_job(const Code& first, const Code& subprogram = {}) {
  protocol::CompiledMap large = map_of(BPF_MAP_TYPE_HASH);
  large.shape.max_entries = 1U << 16;
  const Code read_key{load(BPF_W, 7, 1, 0), load(BPF_W, 2, 7, 0), store(BPF_W, 10, -4, 2)};
  const Code update{load_map(1, 0),
                    kUpperHalf,
                    copy(2, 10),
                    add(2, -4),
                    copy(3, 7),
                    set(4, 0),
                    call_helper(BPF_FUNC_map_update_elem)};
  return {.instructions =
              joined({read_key, first, look_up_in(0), update, {set(0, 2), kExit}, subprogram}),
          .maps = {large, map_of(BPF_MAP_TYPE_ARRAY)}};
}

protocol::Compiled compile_listed(const protocol::CompileJob& job) {
  RuntimeModule runtime = RuntimeModule::open().value();
  return compile({.job = job, .wants_listing = true}, runtime, Target::create(true).value())
      .value();
}

bool prefetches(const protocol::CompileJob& job) {
  return compile_listed(job).listing.ir.find("call void @llvm.prefetch") != std::string::npos;
}

// A job's program and maps, with ids from 1 on, and a burst of one frame.
struct ScoutRig {
  explicit ScoutRig(const protocol::CompileJob& job) : ScoutRig(job, compile_listed(job).object) {}

  ScoutRig(const protocol::CompileJob& job, const Bytes& code) {
    for (const u32 id : {1, 2}) {
      const runtime::MapShape& shape = job.maps[id - 1].shape;
      const auto memory = share(create_shared_memory("map", runtime::memory_size(shape)).value());
      REQUIRE(store.handle(protocol::LoadMap{id, shape, 1, memory}));
    }
    const SharedFd object = share(create_sealed_file("object", code).value());
    REQUIRE(store.handle(protocol::LoadProgram{.id = 1, .object = object, .map_ids = {1, 2}}));
    burst->add(buffer.address(), 64, buffer.address() + kPageSize);
  }

  void scout(u32 round = 0) {
    const dataplane::CpuSlots::Held slot = slots.hold(0);
    const dataplane::ProgramRun program(store, slot.execution(), 1);
    REQUIRE(program.has_scout());
    int calls = 0;
    program.scout(*burst, round, [&] { ++calls; });
    CHECK(calls == 1);
  }

  [[nodiscard]] size_t count_hints() const {
    return std::count_if(burst->hints.begin(), burst->hints.end(), [](const runtime::HintRow& row) {
      return row.elements[0] != runtime::HintRow::kNone;
    });
  }

  u8 run() {
    const dataplane::CpuSlots::Held slot = slots.hold(0);
    dataplane::ProgramRun(store, slot.execution(), 1).on_burst(*burst);
    return burst->verdicts[0];
  }

  std::unique_ptr<runtime::Objects> objects = std::make_unique<runtime::Objects>();
  runtime::Host host;
  dataplane::CpuSlots slots{*objects, host};
  dataplane::ObjectStore store{*objects, host, slots};
  dataplane::LowMemory buffer = dataplane::LowMemory::anonymous(kPageSize).value();
  std::unique_ptr<dataplane::Burst> burst = std::make_unique<dataplane::Burst>();
};

}  // namespace

TEST_CASE("a scout gets past writes, subprograms and loops, but not past other effects") {
  CHECK(prefetches(flow_job({})));
  CHECK(prefetches(flow_job({call_helper(BPF_FUNC_ktime_get_ns), store(BPF_DW, 7, 8, 0)})));
  CHECK(prefetches(flow_job({call_function(14)}, {set(0, 0), kExit})));
  CHECK(prefetches(flow_job({add(2, -1), jump_if(BPF_JNE, 2, 0, -2)})));
  CHECK_FALSE(prefetches(flow_job({set(2, 4), call_helper(BPF_FUNC_xdp_adjust_tail)})));

  protocol::CompileJob small = flow_job({});
  small.maps[0].shape.max_entries = 64;
  CHECK_FALSE(prefetches(small));
}

TEST_CASE("a scout reads no more of a route lookup's parameters than was verified") {
  const auto looks_up_with = [](i32 size) {
    return protocol::CompileJob{.instructions = {load(BPF_W, 2, 1, 0), set(3, size), set(4, 0),
                                                 call_helper(BPF_FUNC_fib_lookup), kExit}};
  };
  CHECK(prefetches(looks_up_with(sizeof(bpf_fib_lookup))));
  CHECK_FALSE(prefetches(looks_up_with(1)));
}

TEST_CASE("a scout gives up on a long loop") {
  ScoutRig rig(flow_job({add(2, -1), jump_if(BPF_JNE, 2, 0, -2)}));
  rig.scout();
  CHECK(rig.slots.hold(0).execution().guard.rounds_left == runtime::Guard::kRoundsBetweenChecks);
}

TEST_CASE("a quick scout gets past a key that a small hash map lacks") {
  protocol::CompileJob job = flow_job(joined({look_up_in(1), {jump_if(BPF_JNE, 0, 0, 1), kExit}}));
  job.maps[1] = map_of(BPF_MAP_TYPE_HASH);
  ScoutRig rig(job);
  const u32 key = 0;
  const u64 value = 1;
  REQUIRE(runtime::update(*rig.objects->find_map(1), &key, &value) == 0);
  rig.scout();
  CHECK(rig.count_hints() == 0);
  dataplane::ProgramRun(rig.store, rig.slots.hold(0).execution(), 1).scout_quickly(*rig.burst, [] {
  });
  CHECK(rig.count_hints() == 1);
  CHECK(rig.run() == XDP_ABORTED);
}

TEST_CASE("a scout for new keys reaches the lookup that follows a miss in its first round") {
  protocol::CompileJob job = flow_job(joined({look_up_in(1), {jump_if(BPF_JEQ, 0, 0, 1), kExit}}));
  job.maps[1] = job.maps[0];
  ScoutRig rig(job);
  const u32 key = 0;
  const u64 value = 1;
  REQUIRE(runtime::update(*rig.objects->find_map(1), &key, &value) == 0);
  rig.scout();
  CHECK(rig.count_hints() == 0);
  rig.scout(runtime::kRoundForNewKeys);
  CHECK(rig.count_hints() == 1);
  CHECK(rig.run() == XDP_PASS);
}

TEST_CASE("a path that brings many constants to a join keeps its result in its own copy") {
  // Unless the frame starts with 0, six registers come from it.
  Code code{load(BPF_W, 1, 1, 0), load(BPF_W, 2, 1, 0)};
  constexpr std::array<u8, 6> kRegisters{3, 4, 6, 7, 8, 9};
  for (const u8 each : kRegisters) code.push_back(set(each, each));
  code.push_back(jump_if(BPF_JEQ, 2, 0, kRegisters.size()));
  for (const u8 each : kRegisters) code.push_back(load(BPF_B, each, 1, each));
  code.push_back(store(BPF_W, 10, -4, 2));
  for (const u8 each : kRegisters) code.push_back(store(BPF_B, 1, 32 + each, each));
  protocol::CompileJob job = flow_job({});
  job.instructions = joined({code, look_up_in(0), {set(0, XDP_TX), kExit}});
  CHECK(compile_listed(job).listing.ir.find(".apart") != std::string::npos);

  ScoutRig rig(job);
  u8* frame = runtime::frame_pointer(rig.buffer.address());
  frame[0] = GENERATE(0, 1);
  for (const u8 each : kRegisters) frame[each] = frame[0] != 0 ? 100 + each : 0;
  CHECK(rig.run() == XDP_TX);
  for (const u8 each : kRegisters) CHECK(frame[32 + each] == 100 * frame[0] + each);
}

TEST_CASE("the scout of a released object is not used") {
  const protocol::CompileJob job = flow_job({});
  Bytes code = compile_listed(job).object;
  const std::string_view name = protocol::kScoutSymbol;
  const auto found = std::search(code.begin(), code.end(), name.begin(), name.end());
  REQUIRE(found != code.end());
  found[std::string_view("xb.scout").size()] = 0;
  ScoutRig rig(job, code);
  CHECK(rig.store.find_shortcuts(1).scout == nullptr);
  CHECK(rig.run() == XDP_PASS);
}

TEST_CASE("a hint counts only while the map bears it out") {
  const Code read_key{load(BPF_W, 7, 1, 0), load(BPF_W, 2, 7, 0), store(BPF_W, 10, -4, 2)};
  const Code return_value{jump_if(BPF_JEQ, 0, 0, 1), load(BPF_W, 0, 0, 0), kExit};
  protocol::CompileJob job = flow_job({});
  job.instructions = joined({read_key, look_up_in(0), return_value});
  job.maps[0].shape.type = GENERATE(BPF_MAP_TYPE_HASH, BPF_MAP_TYPE_LRU_HASH);
  ScoutRig rig(job);
  const runtime::Map& map = *rig.objects->find_map(1);
  const auto put = [&](u32 key, u64 value) { REQUIRE(runtime::update(map, &key, &value) == 0); };
  const u32 key = 0;

  put(key, XDP_PASS);
  rig.scout();
  CHECK(rig.count_hints() == 1);
  CHECK(rig.run() == XDP_PASS);
  put(key, XDP_TX);
  CHECK(rig.run() == XDP_TX);
  rig.scout();
  REQUIRE(runtime::erase(map, &key) == 0);
  CHECK(rig.run() == XDP_ABORTED);
  put(key + 1, XDP_DROP);
  CHECK(rig.run() == XDP_ABORTED);
}

TEST_CASE("a scout changes neither the frame nor a map") {
  const Code scribble{jump_if(BPF_JEQ, 0, 0, 4), set(1, 9), store(BPF_W, 0, 0, 1),
                      raw(BPF_STX | BPF_ATOMIC | BPF_W, 0, 1, 4, BPF_ADD), store(BPF_B, 7, 20, 1)};
  const protocol::CompileJob job = flow_job(joined({look_up_in(1), scribble}));
  ScoutRig rig(job);
  const auto count_changed = [&] {
    const auto is_changed = [](const u8* start, u64 size) {
      return std::any_of(start, start + size, [](u8 byte) { return byte != 0; });
    };
    int changed = is_changed(runtime::frame_pointer(rig.buffer.address()), kPageSize) ? 1 : 0;
    for (const runtime::Map* map : {rig.objects->find_map(1), rig.objects->find_map(2)}) {
      changed += is_changed(map->memory, runtime::memory_size(map->shape)) ? 1 : 0;
    }
    return changed;
  };

  for (const u32 round : {0U, 1U, 2U, runtime::kRoundForNewKeys}) rig.scout(round);
  CHECK(count_changed() == 0);
  rig.run();
  CHECK(count_changed() == 3);
}

}  // namespace xb::jit::test
