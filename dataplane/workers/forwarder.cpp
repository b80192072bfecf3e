#include "dataplane/workers/forwarder.hpp"

#include "dataplane/frames/checksum.hpp"
#include "dataplane/objects/object_store.hpp"
#include "dataplane/workers/run_program.hpp"
#include "runtime/maps/prefetch.hpp"

namespace xb::dataplane {
namespace {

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
    scout_and_run(packets, slots_.hold(cpu_).execution());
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

void Forwarder::scout_and_run(std::span<Packet> packets, runtime::Execution& execution) {
  const runtime::Function scout = store_.find_scout(inlet_->config.program_id);
  if (scout == nullptr || packets.size() < Scouting::kSmallestBurst) {
    return run_program(packets, execution);
  }
  Scouting& scouting = inlet_->queue->scouting;
  const auto now = [&] {
    return scouting.is_trial() ? std::chrono::steady_clock::now()
                               : std::chrono::steady_clock::time_point();
  };
  const auto start = now();
  if (scouting.wanted()) {
    for (const auto step : {runtime::PrefetchStep::bucket, runtime::PrefetchStep::element}) {
      for (Packet& packet : packets) {
        packet.frame.md.ingress_ifindex = inlet_->config.ifindex;
        packet.frame.md.rx_queue_index = inlet_->queue_index;
        scout(&execution, reinterpret_cast<std::uintptr_t>(&packet.frame), static_cast<u64>(step),
              0, 0, 0);
      }
    }
  }
  run_program(packets, execution);
  scouting.finish_burst(packets.size(), now() - start);
}

void Forwarder::run_program(std::span<Packet> packets, runtime::Execution& execution) {
  // Copies, so that they stay in registers across the calls.
  const Inlet inlet = *inlet_;
  QueueCounters& counters = inlet.queue->counters;
  const ProgramRun run(execution, inlet.config.program_id);
  if (!run.is_loaded()) return counters.miss(DropCause::no_program, packets.size());
  const runtime::Network* network = store_.find_network(inlet.config.network);

  for (Packet& received : packets) {
    const bool linearise = received.frame.fragment_count != 0 && !inlet.config.program_has_frags;
    Packet& packet = linearise ? linearised_.copy(received) : received;
    packet.frame.md.ingress_ifindex = inlet.config.ifindex;
    packet.frame.md.rx_queue_index = inlet.queue_index;
    packet.frame.mtu = inlet.config.mtu;
    packet.frame.network = network;

    const xdp_action verdict =
        inlet.capture == nullptr ? run(packet) : captured(inlet.capture[cpu_], packet, run);
    ++counters.verdicts[verdict];
    if (verdict == XDP_TX) {
      to_wire(*inlet.wire, packet, inlet.config.ifindex);
    } else if (verdict == XDP_PASS) {
      to_stack(packet);
    } else if (verdict == XDP_REDIRECT) {
      redirect(packet, execution);
    }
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
