#include "dataplane/workers/forwarder.hpp"

#include "dataplane/frames/checksum.hpp"
#include "dataplane/objects/program_run.hpp"
#include "runtime/maps/prefetch.hpp"

namespace xb::dataplane {
namespace {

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
}

bool Forwarder::poll() {
  bool any = false;
  for (const Inlet& inlet : wiring_.inlets) {
    const u32 count = inlet.queue->receive(burst_);
    if (count == 0) continue;
    any = true;
    inlet_ = &inlet;
    const std::span packets(burst_.data(), count);
    forward(packets);
    inlet.queue->release(packets);
  }
  return any;
}

void Forwarder::forward(std::span<Packet> packets) {
  dispatch_.begin(inlet_->queue->counters);
  if (inlet_->config.partial_checksums) {
    for (Packet& packet : packets) packet.partial_checksum = has_partial_checksum(packet);
  }
  if (inlet_->config.program_id == 0) {
    forward_without_program(packets);
  } else {
    run_program(packets, slots_.hold(cpu_).execution());
    if (!cpu_hops_.empty()) finish_cpu_hops();
  }
  dispatch_.flush();
  linearised_.clear();
  clones_.clear();
}

void Forwarder::forward_without_program(std::span<Packet> packets) {
  const xdp_action verdict = inlet_->verdict_without_program;
  inlet_->queue->counters.verdicts[verdict] += packets.size();
  Outlet& outlet = verdict == XDP_TX ? *inlet_->wire : *inlet_->stack;
  for (Packet& packet : packets) {
    packet.frame.mtu = inlet_->config.mtu;
    packet.frame.md.rx_queue_index = inlet_->queue_index;
    if (inlet_->capture != nullptr) {
      captured(inlet_->capture[cpu_], packet, [&](Packet& /*packet*/) { return verdict; });
    }
    dispatch_.add(outlet, packet, inlet_->config.ifindex);
  }
}

void Forwarder::run_program(std::span<Packet> packets, runtime::Execution& execution) {
  const ProgramRun run(store_, execution, inlet_->config.program_id);
  if (!run.is_loaded()) return inlet_->queue->counters.miss(DropCause::no_program, packets.size());
  const bool has_fragments = describe(packets);
  if (inlet_->capture != nullptr || (has_fragments && !inlet_->config.program_has_frags)) {
    run_one_by_one(packets, run);
  } else if (run.has_scout() && packets.size() >= Scouting::kSmallestBurst) {
    scout_and_run(packets, run);
  } else {
    run_together(packets, run);
  }
}

bool Forwarder::describe(std::span<Packet> packets) const {
  // Copies, since the compiler must take each store to a frame to change the originals.
  const u32 ifindex = inlet_->config.ifindex;
  const u32 queue_index = inlet_->queue_index;
  const u32 mtu = inlet_->config.mtu;
  const runtime::Network* network = store_.find_network(inlet_->config.network);
  u32 fragments = 0;
  for (Packet& packet : packets) {
    packet.frame.md.ingress_ifindex = ifindex;
    packet.frame.md.rx_queue_index = queue_index;
    packet.frame.mtu = mtu;
    packet.frame.network = network;
    fragments |= packet.frame.fragment_count;
  }
  return fragments != 0;
}

void Forwarder::scout_and_run(std::span<Packet> packets, const ProgramRun& run) {
  Scouting& scouting = inlet_->queue->scouting;
  const auto now = [&] {
    return scouting.is_trial() ? std::chrono::steady_clock::now()
                               : std::chrono::steady_clock::time_point();
  };
  const auto start = now();
  if (scouting.wanted()) {
    for (const auto step : {runtime::PrefetchStep::bucket, runtime::PrefetchStep::element}) {
      for (Packet& packet : packets) run.scout(&packet.frame, static_cast<u64>(step));
    }
  }
  run_together(packets, run);
  scouting.finish_burst(packets.size(), now() - start);
}

void Forwarder::run_together(std::span<Packet> packets, const ProgramRun& run) {
  std::array<u32, kBurstSize> results;
  while (!packets.empty()) {
    const u32 done =
        run.on_several(&packets.front().frame, sizeof(Packet), {results.data(), packets.size()});
    for (u32 first = 0, end = 0; first < done; first = end) {
      while (end < done && results[end] == results[first]) ++end;
      carry_out(verdict_for(results[first]), packets.subspan(first, end - first), run.execution());
    }
    packets = packets.subspan(done);
  }
}

void Forwarder::run_one_by_one(std::span<Packet> packets, const ProgramRun& run) {
  const auto decide = [&](Packet& packet) { return verdict_for(run.on_one(&packet.frame)); };
  for (Packet& received : packets) {
    const bool linearise = received.frame.fragment_count != 0 && !inlet_->config.program_has_frags;
    Packet& packet = linearise ? linearised_.copy(received) : received;
    const xdp_action verdict = inlet_->capture == nullptr
                                   ? decide(packet)
                                   : captured(inlet_->capture[cpu_], packet, decide);
    carry_out(verdict, {&packet, 1}, run.execution());
  }
}

// Only the last frame that the program ran on can be redirected.
XB_INLINE void Forwarder::carry_out(xdp_action verdict, std::span<Packet> packets,
                                    runtime::Execution& execution) {
  const Inlet& inlet = *inlet_;
  inlet.queue->counters.verdicts[verdict] += packets.size();
  if (verdict == XDP_TX) {
    if (inlet.config.partial_checksums) {
      for (Packet& packet : packets) {
        if (packet.partial_checksum) finish_checksum(packet);
      }
    }
    dispatch_.add(*inlet.wire, packets, inlet.config.ifindex);
  } else if (verdict == XDP_PASS) {
    dispatch_.add(*inlet.stack, packets, inlet.config.ifindex);
  } else if (verdict == XDP_REDIRECT) {
    redirect(packets.back(), execution);
  }
}

void Forwarder::to_stack(Packet& packet) {
  dispatch_.add(*inlet_->stack, packet, inlet_->config.ifindex);
}

void Forwarder::to_wire(Outlet& outlet, Packet& packet, u32 ifindex) {
  if (packet.partial_checksum) finish_checksum(packet);
  dispatch_.add(outlet, packet, ifindex);
}

}  // namespace xb::dataplane
