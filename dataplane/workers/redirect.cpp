#include "runtime/maps/redirect.hpp"

#include "dataplane/frames/checksum.hpp"
#include "dataplane/objects/program_run.hpp"
#include "dataplane/workers/forwarder.hpp"

namespace xb::dataplane {
namespace {

// A cpumap's program may redirect to a cpumap again; a cycle must not hold the worker for ever.
constexpr u32 kMaxCpuHops = 8;

}  // namespace

// Entries' programs see the frame as the kernel shows it after a redirect: on queue 0.
u32 Forwarder::run_entry_program(Packet& packet, u32 program_id, runtime::Execution& execution) {
  const ProgramRun run(store_, execution, program_id);
  packet.frame.md.rx_queue_index = 0;
  return run.is_loaded() ? run.on_one(&packet.frame) : XDP_ABORTED;
}

FrameSet Forwarder::redirect_together(FrameSet frames) {
  FrameSet returning = 0;
  while (frames != 0) {
    const u64 key = burst_->devices[*Each(frames)];
    const u32 ifindex = key;
    FrameSet group = frames & burst_->for_device(key);
    frames &= ~group;
    const Egress* egress = find_egress(key >> 32, ifindex);
    if (egress == nullptr || !egress->up) {
      drop(egress == nullptr ? DropCause::bad_redirect : DropCause::link_down, size_of(group));
      continue;
    }
    const FrameSet too_large = burst_->longer_than(egress->max_frame_size, group);
    drop(DropCause::too_large, size_of(too_large));
    group &= ~too_large;
    if (egress->outlet == inlet_->wire && ifindex == inlet_->config.ifindex) {
      returning |= group;
    } else if (group != 0) {
      send(*egress->outlet, group, ifindex);
    }
  }
  return returning;
}

void Forwarder::redirect(Packet& packet, runtime::Redirect chosen, runtime::Execution& execution) {
  using Kind = runtime::Redirect::Kind;
  switch (chosen.kind) {
    case Kind::none:
      return drop(DropCause::bad_redirect);
    case Kind::interface:
      return to_device(packet, {.target = chosen.target, .network = inlet_->config.network},
                       execution);
    case Kind::broadcast:
      return broadcast(packet, *chosen.map, chosen.flags, execution);
    case Kind::map_entry:
      if (chosen.map->shape.type == BPF_MAP_TYPE_XSKMAP)
        return to_socket(packet, runtime::find_redirect_entry(*chosen.map, chosen.target).target);
      if (chosen.map->shape.type == BPF_MAP_TYPE_CPUMAP) {
        packet.vlan_tag = 0;  // As in the kernel.
        return cpu_hops_.push_back({&packet, chosen.target, chosen.program_id});
      }
      return to_device(
          packet,
          {.target = chosen.target, .program_id = chosen.program_id, .network = chosen.network},
          execution);
  }
}

void Forwarder::broadcast(Packet& packet, const runtime::Map& map, u32 flags,
                          runtime::Execution& execution) {
  // Several outlets read these buffers, so none may take them.
  packet.home = nullptr;
  const bool exclude_ingress = (flags & BPF_F_EXCLUDE_INGRESS) != 0;
  runtime::for_each_device(map, [&](const runtime::RedirectEntry& device) {
    const protocol::PortConfig& ingress = inlet_->config;
    if (exclude_ingress && device.network == ingress.network &&
        (device.target == ingress.ifindex || device.target == ingress.master)) {
      return;
    }
    if (device.program_id == 0) return to_device(packet, device, execution);
    if (clones_.full()) {
      dispatch_.flush();
      clones_.clear();
    }
    to_device(clones_.copy(packet), device, execution);
  });
}

void Forwarder::to_device(Packet& packet, const runtime::RedirectEntry& device,
                          runtime::Execution& execution) {
  const Egress* egress = find_egress(device.network, device.target);
  if (egress == nullptr) return drop(DropCause::bad_redirect);
  if (!egress->up) return drop(DropCause::link_down);
  if (packet.size() > egress->max_frame_size) return drop(DropCause::too_large);
  if (device.program_id != 0) {
    packet.frame.md.egress_ifindex = device.target;
    if (run_entry_program(packet, device.program_id, execution) != XDP_PASS) {
      return drop(DropCause::map_program);
    }
  }
  to_wire(*egress->outlet, packet, device.target);
}

void Forwarder::to_socket(Packet& packet, u32 number) {
  const auto way = wiring_.sockets.find(number);
  if (way == wiring_.sockets.end() || way->second.queue != inlet_->queue)
    return drop(DropCause::bad_redirect);
  if (packet.partial_checksum) finish_checksum(packet);
  xdp_md& bounds = packet.frame.md;
  const u32 metadata_size = bounds.data - bounds.data_meta;
  bounds.data = bounds.data_meta;
  dispatch_.add(*way->second.outlet, packet, protocol::socket_label(number, metadata_size));
}

const Egress* Forwarder::find_egress(protocol::NetworkId network, u32 ifindex) {
  if (ifindex == 0) return nullptr;
  const u64 key = Wiring::key(network, ifindex);
  if (key == last_egress_.first) return last_egress_.second;
  auto found = wiring_.egresses.find(key);
  if (found == wiring_.egresses.end()) found = wiring_.egresses.find(Wiring::key(network, 0));
  last_egress_ = {key, found == wiring_.egresses.end() ? nullptr : &found->second};
  return last_egress_.second;
}

// The worker has let go of its own slot by now: two workers that each held one and waited for the
// other's would never finish.
void Forwarder::finish_cpu_hops() {
  for (u32 round = 0; round < kMaxCpuHops && !cpu_hops_.empty(); ++round) {
    const size_t count = cpu_hops_.size();
    for (size_t i = 0; i < count; ++i) finish_cpu_hop(CpuHop(cpu_hops_[i]));
    cpu_hops_.erase(cpu_hops_.begin(), cpu_hops_.begin() + static_cast<std::ptrdiff_t>(count));
  }
  inlet_->queue->counters.drop(DropCause::bad_redirect, cpu_hops_.size());
  cpu_hops_.clear();
}

void Forwarder::finish_cpu_hop(const CpuHop& hop) {
  if (hop.program_id == 0) return to_stack(*hop.packet);
  const CpuSlots::Held slot = slots_.hold(hop.cpu);
  // The mirror that the frame was given may have gone since its first slot was let go.
  hop.packet->frame.network = store_.find_network(inlet_->config.network);
  switch (run_entry_program(*hop.packet, hop.program_id, slot.execution())) {
    case XDP_PASS:
      return to_stack(*hop.packet);
    case XDP_REDIRECT:
      return redirect(*hop.packet, slot.execution().redirect, slot.execution());
    default:
      return drop(DropCause::map_program);
  }
}

}  // namespace xb::dataplane
