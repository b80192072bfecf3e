#include "dataplane/workers/forwarder.hpp"

#include "base/versions/catch.hpp"
#include "dataplane/objects/object_store.hpp"
#include "runtime/run_stats.hpp"

namespace xb::dataplane {
namespace {

constexpr u32 kIngressProgram = 1;
constexpr u32 kEntryProgram = 2;
constexpr runtime::Map kCpumap{.shape = {.type = BPF_MAP_TYPE_CPUMAP}};

// Yields one frame of 100 bytes at each poll: 60 in the linear part, and a fragment.
struct OneFrameQueue final : RxQueue {
  void receive(Burst& burst) override {
    const u32 data = memory.address() + runtime::kXdpHeadroom;
    burst.add(data, 60, data + 1000);
    burst.append({data + 2000, 40, 40});
  }
  void release(Burst& /*burst*/, FrameSet spent) override { released += size_of(spent); }
  Wakeup prepare_to_sleep() override { return {}; }

  LowMemory memory = LowMemory::anonymous(kPageSize).value();
  u32 released = 0;
};

// Yields so many full bursts, whose frames have 60 bytes, 61, and so on.
struct FullBurstQueue final : RxQueue {
  void receive(Burst& burst) override {
    if (bursts == 0) return;
    --bursts;
    const u32 data = memory.address() + runtime::kXdpHeadroom;
    for (u32 size = 60; size < 60 + kBurstSize; ++size) burst.add(data, size, data + 1000);
  }
  void release(Burst& /*burst*/, FrameSet spent) override { released += size_of(spent); }
  Wakeup prepare_to_sleep() override { return {}; }

  LowMemory memory = LowMemory::anonymous(kPageSize).value();
  u32 bursts = 1;
  u32 released = 0;
};

struct RecordingOutlet final : Outlet {
  void send(std::span<const Parcel> batch, QueueCounters& /*counters*/) override {
    for (const Parcel& parcel : batch) sizes.push_back(parcel.packet->size());
  }

  bool take(Burst& burst, FrameSet frames, QueueCounters& /*counters*/) override {
    for (const u32 index : Each(takes ? frames : 0)) sizes.push_back(burst.unpack(index).size());
    return takes;
  }

  bool takes = false;
  std::vector<u32> sizes;
};

// Native functions stand in for compiled programs.
struct ForwarderRig {
  ForwarderRig() {
    forwarder->rewire({.inlets = {{.queue = &queue,
                                   .config = {.ifindex = 5, .program_id = kIngressProgram},
                                   .stack = &stack}}});
  }

  template <u32 (*kProgram)(runtime::Execution&, xdp_md&)>
  void load(u32 id) {
    objects->programs[id].id = id;
    objects->programs[id].entry = [](runtime::Execution* execution, u64 context, u64, u64, u64,
                                     u64) -> u64 {
      return kProgram(*execution, reinterpret_cast<runtime::XdpFrame*>(context)->md);
    };
  }

  std::unique_ptr<runtime::Objects> objects = std::make_unique<runtime::Objects>();
  runtime::Host host;
  CpuSlots slots{*objects, host};
  ObjectStore store{*objects, host, slots};
  std::unique_ptr<Forwarder> forwarder = Forwarder::create(slots, store, 0).value();
  OneFrameQueue queue;
  RecordingOutlet stack;
};

u32 to_cpumap(runtime::Execution& execution, xdp_md& /*md*/) {
  execution.redirect = {
      .kind = runtime::Redirect::Kind::map_entry, .program_id = kEntryProgram, .map = &kCpumap};
  return XDP_REDIRECT;
}

u32 add_metadata(runtime::Execution& execution, xdp_md& md) {
  md.data_meta -= 4;
  *runtime::frame_pointer(md.data_meta) = 42;
  return to_cpumap(execution, md);
}

u32 pass_if_it_has_metadata(runtime::Execution& /*execution*/, xdp_md& md) {
  return md.data_meta + 4 == md.data && *runtime::frame_pointer(md.data_meta) == 42 ? XDP_PASS
                                                                                    : XDP_DROP;
}

// Runs of three frames have the results 0 to 5, of which the last is no verdict.
u32 result_for(u32 size) { return size / 3 % 6; }

u32 by_size(runtime::Execution& execution, xdp_md& md) {
  const u32 size = md.data_end - md.data;
  execution.redirect = {.kind = runtime::Redirect::Kind::interface, .target = 7 + size % 2};
  return result_for(size);
}

u32 pass(runtime::Execution& /*execution*/, xdp_md& /*md*/) { return XDP_PASS; }

u32 grow_and_redirect(runtime::Execution& execution, xdp_md& md) {
  md.data_end += 100;
  execution.redirect = {.kind = runtime::Redirect::Kind::interface, .target = 8};
  return XDP_REDIRECT;
}

}  // namespace

TEST_CASE("each frame of a burst goes its own way, in order") {
  ForwarderRig rig;
  FullBurstQueue queue;
  RecordingOutlet wire;
  RecordingOutlet other_wire;
  wire.takes = GENERATE(false, true);
  rig.forwarder->rewire(
      {.inlets = {{.queue = &queue,
                   .config = {.ifindex = 7, .program_id = kIngressProgram},
                   .wire = &wire,
                   .stack = &rig.stack}},
       .egresses = {{Wiring::key(0, 7), {&wire}}, {Wiring::key(0, 8), {&other_wire}}}});
  rig.load<by_size>(kIngressProgram);
  rig.forwarder->poll();

  std::map<const Outlet*, std::vector<u32>> wanted;
  u64 aborted = 0;
  for (u32 size = 60; size < 60 + kBurstSize; ++size) {
    const u32 result = result_for(size);
    if (result == XDP_PASS) wanted[&rig.stack].push_back(size);
    if (result == XDP_TX) wanted[&wire].push_back(size);
    if (result == XDP_REDIRECT) wanted[size % 2 == 0 ? &wire : &other_wire].push_back(size);
    if (result == XDP_ABORTED || result > XDP_REDIRECT) ++aborted;
  }
  for (const RecordingOutlet* outlet : {&rig.stack, &wire, &other_wire}) {
    CHECK(outlet->sizes == wanted[outlet]);
  }
  CHECK(queue.counters.verdicts[XDP_ABORTED] == aborted);
  CHECK(queue.counters.frames() == kBurstSize);
  CHECK(queue.released == kBurstSize - (wire.takes ? wire.sizes.size() : 0));
}

TEST_CASE("a busy queue gets a bounded train, and loses nothing by any plan") {
  ForwarderRig rig;
  FullBurstQueue queue;
  rig.forwarder->rewire(
      {.inlets = {
           {.queue = &queue, .config = {.program_id = kIngressProgram}, .stack = &rig.stack}}});
  rig.load<pass>(kIngressProgram);
  const u32 plan = GENERATE(range<u32>(0, Scouting::kPlans.size()));
  while (queue.scouting.plan() != Scouting::kPlans[plan]) queue.scouting.finish_train(1, {});
  queue.bursts = 19;

  rig.forwarder->poll();
  CHECK(queue.bursts == 3);
  CHECK(queue.released == 16 * kBurstSize);
  rig.forwarder->poll();
  CHECK(queue.released == 19 * kBurstSize);
  REQUIRE(rig.stack.sizes.size() == queue.released);
  for (u32 sent = 0; sent < queue.released; sent += 7)
    CHECK(rig.stack.sizes[sent] == 60 + sent % kBurstSize);
}

TEST_CASE("a redirect loses just the frames that are too large once the program has run") {
  ForwarderRig rig;
  FullBurstQueue queue;
  RecordingOutlet wire;
  rig.forwarder->rewire(
      {.inlets = {{.queue = &queue, .config = {.ifindex = 7, .program_id = kIngressProgram}}},
       .egresses = {{Wiring::key(0, 8), {.outlet = &wire, .max_frame_size = 162}}}});
  rig.load<grow_and_redirect>(kIngressProgram);
  rig.forwarder->poll();
  CHECK(wire.sizes == std::vector<u32>{160, 161, 162});
  CHECK(queue.counters.dropped(DropCause::too_large) == kBurstSize - 3);
  CHECK(queue.released == kBurstSize);
}

TEST_CASE("metadata reaches the program of a map's entry, and the next frame has none") {
  ForwarderRig rig;
  rig.load<add_metadata>(kIngressProgram);
  rig.load<pass_if_it_has_metadata>(kEntryProgram);
  rig.forwarder->poll();
  rig.forwarder->poll();
  CHECK(rig.stack.sizes == std::vector<u32>{100, 100});
  CHECK(rig.queue.released == 2);
}

TEST_CASE("a copy of a frame keeps its metadata and context") {
  OneFrameQueue queue;
  const auto burst = std::make_unique<Burst>();
  queue.receive(*burst);
  Packet& original = burst->unpack(0);
  original.frame.md.ingress_ifindex = 5;
  runtime::Execution execution;
  add_metadata(execution, original.frame.md);
  Scratch scratch = Scratch::create(1).value();
  Packet& copy = scratch.copy(original);
  CHECK(pass_if_it_has_metadata(execution, copy.frame.md) == XDP_PASS);
  CHECK(copy.linear_size() == 100);
  CHECK(copy.frame.md.ingress_ifindex == 5);
  CHECK(scratch.full());
}

TEST_CASE("a cycle of cpumap redirects ends in a drop") {
  ForwarderRig rig;
  rig.load<to_cpumap>(kIngressProgram);
  rig.load<to_cpumap>(kEntryProgram);
  rig.forwarder->poll();
  CHECK(rig.queue.counters.dropped(DropCause::bad_redirect) == 1);
  CHECK(rig.stack.sizes.empty());
}

TEST_CASE("no frame passes a program that is not loaded") {
  ForwarderRig rig;
  rig.forwarder->poll();
  CHECK(rig.queue.counters.dropped(DropCause::no_program) == 1);
  rig.load<to_cpumap>(kIngressProgram);
  rig.forwarder->poll();
  CHECK(rig.queue.counters.dropped(DropCause::map_program) == 1);
  CHECK(rig.queue.counters.frames() == 2);
  CHECK(rig.stack.sizes.empty());
}

TEST_CASE("bursts are scouted in the way that is fastest") {
  constexpr u32 kBursts = 8192;
  Scouting scouting;
  for (const u32 fastest : {1, 0, 4, 3, 2}) {
    u32 right = 0;
    for (u32 burst = 0; burst < kBursts; ++burst) {
      const bool is_right = scouting.plan() == Scouting::kPlans[fastest];
      const int interrupt = burst % 4096 == fastest ? 100'000 : 0;
      right += is_right ? 1 : 0;
      scouting.finish_train(32, std::chrono::nanoseconds((is_right ? 50 : 100) + interrupt));
    }
    CHECK(right > kBursts * 97 / 100);
  }
}

TEST_CASE("runs are counted only while statistics are enabled") {
  ForwarderRig rig;
  const auto stats = std::make_unique<runtime::RunStats>();
  rig.host.run_stats = stats.get();
  rig.load<add_metadata>(kIngressProgram);
  rig.load<pass_if_it_has_metadata>(kEntryProgram);
  for (const bool enabled : {false, true, true, false}) {
    stats->enabled = enabled;
    rig.forwarder->poll();
  }
  CHECK(stats->programs[kIngressProgram].runs == 2);
  CHECK(stats->programs[kEntryProgram].runs == 2);
}

}  // namespace xb::dataplane
