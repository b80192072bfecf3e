#include <bpf/libbpf.h>
#include <unistd.h>

#include <algorithm>
#include <stdexcept>

#include "bench/client/benchmarks.hpp"
#include "compat-tests/support/host.hpp"

namespace bench {
namespace {

constexpr u32 kShortRound = 30'000;
constexpr u32 kEmptyRound = 500'000;
// Random draws reach 95% of the flows in this many passes over their number.
constexpr u32 kWarmUpPasses = 3;

std::string native_build(const Workload& workload) {
  return beside_executable(workload.source + ".so");
}

std::unique_ptr<Side> open_side(const Workload& workload, Engine engine) {
  Object object = Object::open("bench/" + workload.source);
  for (const auto& [map, count] : workload.max_entries) {
    bpf_map__set_max_entries(bpf_object__find_map_by_name(object.get(), map.c_str()), count);
  }
  if (engine == Engine::bpf) return bpf_side(std::move(object));
  return native_side(std::move(object), native_build(workload));
}

// Of a set of entries, in any order.
struct Digest {
  void operator()(ByteView key, ByteView value) {
    u64 hash = 0xcbf29ce484222325;
    for (ByteView part : {key, value}) {
      for (u8 byte : part) hash = (hash ^ byte) * 0x100000001b3;
    }
    sum += hash ^ hash >> 29;
  }
  u64 sum = 0;
};

double reported_for_empty_program() {
  Handle empty = load_program(returning(XDP_PASS));
  Run run = test_run(empty, {.repeat = kEmptyRound});
  must(run, "BPF_PROG_TEST_RUN");
  return run.duration;
}

}  // namespace

bool has_native_build(const Workload& workload) {
  return ::access(native_build(workload).c_str(), F_OK) == 0;
}

Figures run_workload(const Workload& workload, Engine engine, Method method) {
  auto side = open_side(workload, engine);
  if (workload.prepare != nullptr) workload.prepare(*side);
  side->set_state({.flows = workload.flows, .random = 1});

  OnCpu cpu(0);
  Digest outputs;
  Bytes frame = ip_frame(workload.frame);
  auto round = [&](u32 repeat) {
    Timing timing = side->run(frame, repeat);
    if (std::count(workload.verdicts.begin(), workload.verdicts.end(), timing.verdict) == 0) {
      throw std::runtime_error("the workload ended with verdict " + std::to_string(timing.verdict));
    }
    outputs(bytes_of(timing.verdict), frame);
    if (!workload.ring.empty()) side->for_each(workload.ring, std::ref(outputs));
    return timing;
  };

  u32 repeat = method == Method::standard ? workload.repeat : kShortRound;
  if (method != Method::brief) round(std::max(repeat, kWarmUpPasses * workload.flows));
  const bool measure_loop = engine == Engine::bpf && method != Method::brief;
  for (Figures last; next_round(last);) {
    const Timing timing = round(repeat);
    last = {{"wall_ns", timing.wall_ns},
            {"reported_ns", timing.reported_ns},
            {"empty_reported_ns", measure_loop ? reported_for_empty_program() : 0}};
  }

  outputs(bytes_of(side->state()), {});
  for (const std::string& map : workload.outputs) side->for_each(map, std::ref(outputs));
  return {{"outputs", outputs.sum}};
}

}  // namespace bench
