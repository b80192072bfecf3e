#include "jit/compile.hpp"

#include <llvm/IR/Module.h>

#include "base/versions/catch.hpp"
#include "dataplane/objects/native_code.hpp"
#include "dataplane/objects/program_run.hpp"
#include "jit/tests/bytecode.hpp"
#include "runtime/maps/map.hpp"

namespace xb::jit::test {
namespace {

using Catch::Matchers::ContainsSubstring;

Result<protocol::Compiled> try_compile(const protocol::CompileRequest& request) {
  RuntimeModule runtime = RuntimeModule::open().value();
  return compile(request, runtime, Target::create(request.levers.host_cpu).value());
}

std::string ir_of(const protocol::CompileJob& job) {
  return try_compile({.job = job, .levers = {.burst_loop = false}, .wants_listing = true})
      .value()
      .listing.ir;
}

// The parts of a dataplane that run programs.
struct Machine {
  void load_map(u32 id, const runtime::MapShape& shape) {
    SharedFd memory = share(create_shared_memory("map", runtime::memory_size(shape)).value());
    REQUIRE(store.handle(protocol::LoadMap{id, shape, 0x1234'5678'9abc'def0, memory}));
  }

  Result<> load_program(protocol::LoadProgram request, const protocol::CompileRequest& source) {
    const Bytes object = TRY(try_compile(source)).object;
    request.object = share(TRY(create_sealed_file("object", object)));
    return store.handle(request);
  }

  u64 run(u32 id, void* context = nullptr) {
    const dataplane::CpuSlots::Held slot = slots.hold(0);
    const runtime::Function program = objects->find_program(id);
    REQUIRE(program != nullptr);
    return program(&slot.execution(), reinterpret_cast<u64>(context), 0, 0, 0, 0);
  }

  std::unique_ptr<runtime::Objects> objects = std::make_unique<runtime::Objects>();
  runtime::Host host;
  dataplane::CpuSlots slots{*objects, host};
  dataplane::ObjectStore store{*objects, host, slots};
};

// Stores 42 under key 1, and returns what it then finds there.
protocol::CompileJob round_trip(u32 map_type) {
  return {
      .instructions = {set(1, 1),
                       store(BPF_W, 10, -4, 1),
                       set(1, 42),
                       store(BPF_DW, 10, -16, 1),
                       load_map(1, 0),
                       kUpperHalf,
                       copy(2, 10),
                       add(2, -4),
                       copy(3, 10),
                       add(3, -16),
                       set(4, 0),
                       call_helper(BPF_FUNC_map_update_elem),
                       load_map(1, 0),
                       kUpperHalf,
                       copy(2, 10),
                       add(2, -4),
                       call_helper(BPF_FUNC_map_lookup_elem),
                       jump_if(BPF_JEQ, 0, 0, 1),
                       load(BPF_DW, 0, 0, 0),
                       kExit},
      .maps = {map_of(map_type)},
  };
}

}  // namespace

TEST_CASE("every effort, with and without the levers, computes the same", "[jit]") {
  using protocol::Effort;
  protocol::CompileRequest request{.job = round_trip(BPF_MAP_TYPE_HASH)};
  request.effort = GENERATE(Effort::full, Effort::reduced, Effort::minimal);
  if (GENERATE(false, true)) std::ranges::fill(writable_bytes_of(request.levers), 0);
  Machine machine;
  machine.load_map(5, request.job.maps[0].shape);
  REQUIRE(machine.load_program({.id = 1, .map_ids = {5}}, request));
  CHECK(machine.run(1) == 42);
}

TEST_CASE("an array's operations leave neither calls nor a stack", "[jit]") {
  const std::string ir = ir_of(round_trip(BPF_MAP_TYPE_ARRAY));
  CHECK_THAT(ir, !ContainsSubstring("alloca") && !ContainsSubstring("@xb_map_"));
  CHECK_THAT(ir, ContainsSubstring("load volatile"));
}

TEST_CASE("a hash lookup has no loop over its key", "[jit]") {
  protocol::CompileJob job{
      .instructions = {load(BPF_W, 2, 1, offsetof(xdp_md, data)), load_map(1, 0), kUpperHalf,
                       call_helper(BPF_FUNC_map_lookup_elem), kExit},
      .maps = {map_of(BPF_MAP_TYPE_HASH)}};
  job.maps[0].shape.key_size = 40;
  CHECK_THAT(ir_of(job), !ContainsSubstring("phi i32") && !ContainsSubstring("llvm.loop"));
}

TEST_CASE("constant contents are folded, and never read from the map", "[jit]") {
  protocol::CompiledMap constants = map_of(BPF_MAP_TYPE_ARRAY);
  constants.constant_contents = Bytes{77, 0, 0, 0, 0, 0, 0, 0};
  const std::string ir = ir_of({.instructions = {load_map(1, 0, BPF_PSEUDO_MAP_IDX_VALUE),
                                                 kUpperHalf, load(BPF_DW, 0, 1, 0), kExit},
                                .maps = {constants}});
  CHECK_THAT(ir, ContainsSubstring("ret i64 77") && !ContainsSubstring("xb.memory"));
}

TEST_CASE("a copy between maps' values and the packet is merged, but a checked load is not",
          "[jit]") {
  const auto copy_then = [](bpf_insn last) {
    Code code{load(BPF_W, 2, 1, offsetof(xdp_md, data)), load_map(1, 0, BPF_PSEUDO_MAP_IDX_VALUE),
              kUpperHalf};
    for (i16 offset = 0; offset < 64; offset += 8) {
      code.insert(code.end(), {load(BPF_DW, 0, 1, offset), store(BPF_DW, 2, offset, 0)});
    }
    code.insert(code.end(), {last, set(0, 0), kExit});
    return ir_of({.instructions = code, .maps = {map_of(BPF_MAP_TYPE_ARRAY)}});
  };
  CHECK_THAT(copy_then(set(0, 0)), ContainsSubstring(" x i64>") && !ContainsSubstring("volatile"));
  CHECK_THAT(copy_then(jump_if(BPF_JEQ, 0, 5, 1)), ContainsSubstring("load volatile"));
}

TEST_CASE("a copy of an unaligned field is made in words", "[jit]") {
  Code code{load(BPF_W, 2, 1, offsetof(xdp_md, data))};
  for (const i16 offset : {5, 4, 0, 1, 3, 2}) {
    code.insert(code.end(), {load(BPF_B, 0, 2, offset), store(BPF_B, 2, offset + 7, 0)});
  }
  code.insert(code.end(), {set(0, 0), kExit});
  CHECK_THAT(ir_of({.instructions = code}), ContainsSubstring("store i32") &&
                                                ContainsSubstring("store i16") &&
                                                !ContainsSubstring("store i8"));
}

TEST_CASE("a word that the program has just written in halves is not loaded", "[jit]") {
  const std::string ir = ir_of(
      {.instructions = {load(BPF_W, 2, 1, offsetof(xdp_md, data)), set(3, 1), store(BPF_W, 2, 0, 3),
                        store(BPF_W, 2, 4, 3), load(BPF_DW, 0, 2, 0), kExit}});
  CHECK_THAT(ir, ContainsSubstring("ret i64 4294967297"));
}

TEST_CASE("a burst runs its frames in turn, up to the first that is redirected", "[jit]") {
  protocol::CompileRequest request{
      .job = {.instructions = {load(BPF_W, 0, 1, offsetof(xdp_md, rx_queue_index)), kExit}}};
  request.levers.burst_loop = GENERATE(true, false);
  Machine machine;
  REQUIRE(machine.load_program({.id = 1}, request));
  CHECK((machine.store.find_shortcuts(1).repeat != nullptr) == request.levers.burst_loop);

  const std::vector<u32> wanted{XDP_DROP, 77, XDP_REDIRECT, XDP_PASS, XDP_TX};
  std::vector<runtime::XdpFrame> frames(wanted.size());
  for (size_t i = 0; i < wanted.size(); ++i) frames[i].md.rx_queue_index = wanted[i];
  const dataplane::CpuSlots::Held slot = machine.slots.hold(0);
  const dataplane::ProgramRun run(machine.store, slot.execution(), 1);
  std::vector<u32> verdicts(wanted.size());
  CHECK(run.on_several(frames.data(), sizeof(frames[0]), verdicts) == 3);
  CHECK(verdicts[3] == 0);

  slot.execution().tail_calls = 33;
  slot.execution().redirect.kind = runtime::Redirect::Kind::interface;
  CHECK(run.on_several(&frames[3], sizeof(frames[0]), std::span(verdicts).subspan(3)) == 2);
  CHECK(verdicts == wanted);
  CHECK(slot.execution().tail_calls == 0);
  CHECK(slot.execution().redirect.kind == runtime::Redirect::Kind::none);
}

TEST_CASE("only a loop that may be long is guarded", "[jit]") {
  const auto until = [](bpf_insn end) {
    return ir_of(
        {.instructions = {set(6, 0), call_helper(BPF_FUNC_ktime_get_ns), add(6, 1), end, kExit}});
  };
  CHECK_THAT(until(jump_if(BPF_JLT, 6, 1000, -3)), !ContainsSubstring("xb_guard"));
  CHECK_THAT(until(jump_if(BPF_JNE, 0, 0, -3)), ContainsSubstring("xb_guard_check_time"));
}

TEST_CASE("reading the kernel's struct bpf_map fails the compilation", "[jit]") {
  const auto compiled = try_compile(
      {.job = {.instructions = {load_map(1, 0), kUpperHalf, load(BPF_W, 0, 1, 56), kExit},
               .maps = {map_of(BPF_MAP_TYPE_ARRAY)}}});
  REQUIRE_FALSE(compiled);
  CHECK(compiled.error().code == EOPNOTSUPP);
}

TEST_CASE("a replaced function runs its extension's current code", "[jit]") {
  const protocol::CompileJob target{
      .instructions = {call_function(2), add(0, 100), kExit, set(0, 1), kExit},
      .replaced_functions = {3}};
  Machine machine;
  REQUIRE(machine.load_program({.id = 1, .extension_ids = {2}}, {.job = target}));
  CHECK(machine.run(1) == 101);
  for (const i32 result : {7, 8}) {
    REQUIRE(machine.load_program({.id = 2}, {.job = {.instructions = {set(0, result), kExit}}}));
    CHECK(machine.run(1) == 100U + result);
  }
  REQUIRE(machine.store.handle(protocol::DropProgram{2}));
  CHECK(machine.run(1) == 101);
}

TEST_CASE("a program keeps its maps after they are dropped, and cannot load without them",
          "[jit]") {
  const protocol::CompileRequest request{.job = round_trip(BPF_MAP_TYPE_ARRAY)};
  Machine machine;
  machine.load_map(5, request.job.maps[0].shape);
  REQUIRE(machine.load_program({.id = 1, .map_ids = {5}}, request));
  REQUIRE(machine.store.handle(protocol::KeepOnly{.program_ids = {1}}));
  REQUIRE(machine.store.handle(protocol::Synchronize{}));
  CHECK(machine.objects->find_map(5) == nullptr);
  CHECK(machine.run(1) == 42);
  CHECK_FALSE(machine.load_program({.id = 2, .map_ids = {5}}, request));
}

TEST_CASE("the loader survives a damaged object", "[jit]") {
  const Bytes object = try_compile({.job = round_trip(BPF_MAP_TYPE_HASH)}).value().object;
  const auto load = [](ByteView bytes) {
    return dataplane::NativeCode::load(bytes, [](const std::string&) { return u64{1}; });
  };
  REQUIRE(load(object));
  CHECK_FALSE(dataplane::NativeCode::load(object, [](const std::string&) { return std::nullopt; }));
  size_t refused = 0;
  for (size_t index = 0; index < object.size(); ++index) {
    if (load(ByteView(object).first(index))) FAIL("loaded from its first " << index << " bytes");
    Bytes damaged = object;
    damaged[index] ^= 0xff;
    refused += load(damaged) ? 0 : 1;
  }
  CHECK(refused > 0);
}

TEST_CASE("all that the runtime's bitcode and the helper table name can be linked", "[jit]") {
  const RuntimeModule runtime = RuntimeModule::open().value();
  const llvm::Module& module = runtime.module();
  for (const llvm::Function& function : module) {
    if (!function.isDeclaration() || function.isIntrinsic()) continue;
    INFO(function.getName().str());
    CHECK(dataplane::find_native_function(function.getName().str()).has_value());
  }
  for (const llvm::GlobalVariable& variable : module.globals()) {
    INFO(variable.getName().str());
    CHECK((variable.isConstant() && variable.hasInitializer()));
  }
  for (const runtime::Helper& helper : runtime::helpers()) {
    for (const char* symbol : {helper.xdp_symbol, helper.skb_symbol}) {
      if (symbol == nullptr || module.getFunction(symbol) != nullptr) continue;
      INFO(symbol);
      CHECK(dataplane::find_native_function(symbol).has_value());
    }
  }
}

}  // namespace xb::jit::test
