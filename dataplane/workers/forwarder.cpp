#include "dataplane/workers/forwarder.hpp"

#include "dataplane/frames/checksum.hpp"
#include "dataplane/objects/object_store.hpp"
#include "dataplane/workers/run_program.hpp"

namespace xb::dataplane {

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
    dispatch_.add(outlet, packet, inlet_->config.ifindex);
  }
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

    const xdp_action verdict = run(packet);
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
