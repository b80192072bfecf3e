#include "dataplane/workers/forwarder.hpp"

#include "dataplane/frames/checksum.hpp"
#include "dataplane/objects/program_run.hpp"
#include "runtime/maps/redirect.hpp"

namespace xb::dataplane {
namespace {

// Shared among a worker's queues, so that a busy one does not hold up the others for long.
constexpr u32 kBurstsInPoll = 16;

bool suits_scout(const Burst& burst) {
  return burst.count >= Scouting::kSmallestBurst && burst.fragmented() == 0;
}

// As in the kernel, an unknown one counts as XDP_ABORTED.
xdp_action verdict_for(u32 result) {
  return result <= XDP_REDIRECT ? static_cast<xdp_action>(result) : XDP_ABORTED;
}

template <typename Decide>
[[gnu::noinline]] xdp_action captured(protocol::CaptureRing& ring, Packet& packet, Decide decide) {
  protocol::CapturedFrame* copy = ring.begin(packet.frame);
  const xdp_action verdict = decide(packet);
  if (copy != nullptr) ring.finish(*copy, packet.frame, verdict);
  return verdict;
}

}  // namespace

Result<std::unique_ptr<Forwarder>> Forwarder::create(CpuSlots& slots, const ObjectStore& store,
                                                     u32 cpu) {
  Scratch linearised = TRY(Scratch::create(kBurstSize));
  Scratch clones = TRY(Scratch::create(kBurstSize / 2));
  return std::unique_ptr<Forwarder>(
      new Forwarder(slots, store, cpu, std::move(linearised), std::move(clones)));
}

Forwarder::Forwarder(CpuSlots& slots, const ObjectStore& store, u32 cpu, Scratch linearised,
                     Scratch clones)
    : linearised_(std::move(linearised)),
      clones_(std::move(clones)),
      slots_(slots),
      store_(store),
      cpu_(cpu) {}

void Forwarder::rewire(Wiring wiring) {
  wiring_ = std::move(wiring);
  last_egress_ = {};
  longest_train_ = std::max<u32>(2, kBurstsInPoll / std::max<size_t>(wiring_.inlets.size(), 1));
}

bool Forwarder::poll() {
  bool any = false;
  for (const Inlet& inlet : wiring_.inlets) {
    inlet_ = &inlet;
    if (!receive(*burst_)) continue;
    any = true;
    forward_train();
  }
  return any;
}

bool Forwarder::receive(Burst& burst) const {
  burst.clear();
  inlet_->queue->receive(burst);
  burst.ifindex = inlet_->config.ifindex;
  burst.queue_index = inlet_->queue_index;
  burst.mtu = inlet_->config.mtu;
  burst.network_id = inlet_->config.network;
  return burst.count != 0;
}

// A train is a queue's bursts for as long as they are full, which means that more frames wait.
void Forwarder::forward_train() {
  Scouting& scouting = inlet_->queue->scouting;
  const auto now = [&] {
    return scouting.is_trial() ? std::chrono::steady_clock::now()
                               : std::chrono::steady_clock::time_point();
  };
  const auto start = now();
  const bool looks_ahead = scouting.plan().looks_ahead;
  u32 frames = 0;
  could_scout_ = false;
  for (u32 left = longest_train_ - 1;; --left) {
    const bool goes_on = left != 0 && burst_->count == kBurstSize;
    following_->count = 0;
    if (goes_on && looks_ahead) receive(*following_);
    forward();
    if (const FrameSet spent = burst_->spent()) inlet_->queue->release(*burst_, spent);
    frames += burst_->count;
    if (looks_ahead) std::swap(burst_, following_);
    if (!goes_on || !(looks_ahead ? burst_->count != 0 : receive(*burst_))) break;
  }
  if (could_scout_) scouting.finish_train(frames, now() - start);
}

void Forwarder::forward() {
  const protocol::PortConfig& config = inlet_->config;
  dispatch_.begin(inlet_->queue->counters);
  if (config.partial_checksums) {
    for (const u32 index : Each(burst_->all())) {
      if (has_partial_checksum(burst_->unpack(index))) burst_->partial_checksums |= only(index);
    }
  }
  if (config.program_id == 0) {
    forward_without_program();
  } else {
    // Sending may be slow, so the slot is let go first.
    const bool unsent = run_program(slots_.hold(cpu_).execution());
    if (unsent) send_together();
    if (!cpu_hops_.empty()) finish_cpu_hops();
  }
  dispatch_.flush();
  linearised_.clear();
  clones_.clear();
}

void Forwarder::forward_without_program() {
  const xdp_action verdict = inlet_->verdict_without_program;
  inlet_->queue->counters.verdicts[verdict] += burst_->count;
  for (const u32 index : Each(burst_->all())) {
    Packet& packet = burst_->unpack(index);
    if (inlet_->capture != nullptr) {
      captured(inlet_->capture[cpu_], packet, [&](Packet& /*packet*/) { return verdict; });
    }
    if (verdict == XDP_TX) {
      to_wire(*inlet_->wire, packet, inlet_->config.ifindex);
    } else {
      to_stack(packet);
    }
  }
}

bool Forwarder::run_program(runtime::Execution& execution) {
  const ProgramRun run(store_, execution, inlet_->config.program_id);
  if (!run.is_loaded()) {
    inlet_->queue->counters.miss(DropCause::no_program, burst_->count);
    return false;
  }
  burst_->network = following_->network = store_.find_network(inlet_->config.network);
  if (inlet_->capture != nullptr || burst_->fragmented() != 0) {
    run_one_by_one(run);
    return false;
  }
  if (run.has_scout() && suits_scout(*burst_)) {
    scout_and_run(run);
  } else {
    run.on_burst(*burst_);
  }
  if (burst_->with_verdict(Burst::kDetour) == 0) return true;
  send_one_by_one(execution);
  return false;
}

void Forwarder::scout_and_run(const ProgramRun& run) {
  const Scouting::Plan& plan = inlet_->queue->scouting.plan();
  could_scout_ = true;
  // Following a stale hint costs more than having none.
  if (plan.rounds == 0 && std::exchange(burst_->has_hints, false))
    burst_->hints = runtime::kNoHints;
  const auto scout = [&](Burst& burst, auto meanwhile) {
    const u32 round =
        plan.way == Scouting::Way::for_new_keys ? runtime::kRoundForNewKeys : burst.scouted_rounds;
    const bool finds_more = plan.way == Scouting::Way::quick ? run.scout_quickly(burst, meanwhile)
                                                             : run.scout(burst, round, meanwhile);
    burst.has_hints = true;
    burst.scouted_rounds = finds_more ? burst.scouted_rounds + 1 : runtime::kMostScoutRounds;
  };
  while (burst_->scouted_rounds < plan.rounds) scout(*burst_, [] {});
  if (suits_scout(*following_)) {
    scout(*following_, [&] { run.on_burst(*burst_); });
  } else {
    run.on_burst(*burst_);
  }
}

void Forwarder::run_one_by_one(const ProgramRun& run) {
  const auto decide = [&](Packet& packet) { return verdict_for(run.on_one(&packet.frame)); };
  for (const u32 index : Each(burst_->all())) {
    Packet& received = burst_->unpack(index);
    const bool linearise = received.frame.fragment_count != 0 && !inlet_->config.program_has_frags;
    Packet& packet = linearise ? linearised_.copy(received) : received;
    const xdp_action verdict = inlet_->capture == nullptr
                                   ? decide(packet)
                                   : captured(inlet_->capture[cpu_], packet, decide);
    carry_out(verdict, packet, run.execution().redirect, run.execution());
  }
}

// A detour may end at any outlet, so all frames take the same way, which keeps them in order.
void Forwarder::send_one_by_one(runtime::Execution& execution) {
  for (const u32 index : Each(burst_->all())) {
    const u8 verdict = burst_->verdicts[index];
    if (verdict == XDP_REDIRECT) {
      ++inlet_->queue->counters.verdicts[XDP_REDIRECT];
      const u64 key = burst_->devices[index];
      to_device(burst_->unpack(index),
                {.target = static_cast<u32>(key), .network = static_cast<u32>(key >> 32)},
                execution);
    } else {
      carry_out(verdict == Burst::kDetour ? XDP_REDIRECT : static_cast<xdp_action>(verdict),
                burst_->unpack(index), burst_->detours[index], execution);
    }
  }
}

void Forwarder::send_together() {
  std::array<FrameSet, XDP_REDIRECT + 1> frames{};
  for (FrameSet left = burst_->all(); left != 0;) {
    const u8 verdict = burst_->verdicts[*Each(left)];
    frames[verdict] = burst_->with_verdict(verdict);
    inlet_->queue->counters.verdicts[verdict] += size_of(frames[verdict]);
    left &= ~frames[verdict];
  }
  const FrameSet returning = frames[XDP_TX] | redirect_together(frames[XDP_REDIRECT]);
  if (returning != 0) send(*inlet_->wire, returning, inlet_->config.ifindex);
  for (const u32 index : Each(frames[XDP_PASS])) to_stack(burst_->unpack(index));
}

void Forwarder::send(Outlet& outlet, FrameSet frames, u32 ifindex) {
  for (const u32 index : Each(frames & burst_->partial_checksums)) {
    finish_checksum(burst_->unpack(index));
  }
  burst_->partial_checksums &= ~frames;
  if (outlet.take(*burst_, frames, inlet_->queue->counters)) {
    burst_->taken |= frames;
  } else {
    for (const u32 index : Each(frames)) dispatch_.add(outlet, burst_->unpack(index), ifindex);
  }
}

void Forwarder::carry_out(xdp_action verdict, Packet& packet, const runtime::Redirect& chosen,
                          runtime::Execution& execution) {
  ++inlet_->queue->counters.verdicts[verdict];
  if (verdict == XDP_TX) to_wire(*inlet_->wire, packet, inlet_->config.ifindex);
  if (verdict == XDP_PASS) to_stack(packet);
  if (verdict == XDP_REDIRECT) redirect(packet, chosen, execution);
}

void Forwarder::to_stack(Packet& packet) {
  if (packet.vlan_tag != 0) packet.put_tag_back();
  packet.gro = inlet_->config.gro;
  dispatch_.add(*inlet_->stack, packet, inlet_->config.ifindex);
}

void Forwarder::to_wire(Outlet& outlet, Packet& packet, u32 ifindex) {
  if (packet.partial_checksum) finish_checksum(packet);
  dispatch_.add(outlet, packet, ifindex);
}

}  // namespace xb::dataplane
