#include "dataplane/ports/port_table.hpp"

#include "dataplane/kernel/socket_outlet.hpp"

namespace xb::dataplane {
namespace {

constexpr int kLinkCheckIntervalMs = 100;

// Removes the entries that `keep` rejects, and returns them.
template <typename Map, typename Predicate>
Map extract_unless(Map& map, Predicate keep) {
  Map extracted;
  for (auto entry = map.begin(); entry != map.end();) {
    const auto current = entry++;
    if (!keep(current->first, current->second)) extracted.insert(map.extract(current));
  }
  return extracted;
}

bool contains(const std::vector<u32>& ids, u32 id) {
  return std::find(ids.begin(), ids.end(), id) != ids.end();
}

}  // namespace

PortTable::~PortTable() {
  for (const auto& worker : workers_) worker->rewire({});
}

void PortTable::finish() {
  for (const auto& worker : workers_) worker->rewire({});
  for (const auto& [id, port] : all()) port->finish();
}

Result<> PortTable::start(const protocol::Settings& settings) {
  TRY(start_workers(settings));
  if (!settings.ports.empty()) dpdk_devices_ = TRY(open_dpdk_ports(settings, workers_));
  return {};
}

Result<> PortTable::start_workers(const protocol::Settings& settings) {
  std::vector<std::optional<u32>> cpus(settings.cpus.begin(), settings.cpus.end());
  if (cpus.empty()) cpus.emplace_back();
  for (const std::optional<u32>& cpu : cpus) {
    if (std::count(cpus.begin(), cpus.end(), cpu) > 1) {
      return fail(EINVAL, "CPU {} is listed twice; each worker needs a CPU of its own", *cpu);
    }
    workers_.push_back(
        TRY(Worker::start(slots_, store_, {.cpu = cpu, .always_spin = settings.always_spin})));
  }
  return {};
}

Result<> PortTable::handle(const protocol::OpenNetwork& request) {
  if (request.wire_sockets.size() != workers_.size()) {
    return fail(EINVAL, "a namespace needs sockets for {} workers", workers_.size());
  }
  Network network{.links = request.bypass.links};
  for (const SharedFd& socket : request.wire_sockets) {
    network.direct.push_back(std::make_unique<SocketOutlet>(socket));
    if (!request.bypass.socket) continue;
    auto bypass = std::make_unique<SocketOutlet>(request.bypass.socket);
    bypass->send_all_on(request.bypass.pass_device);
    bypass->label_frames();
    network.bypass.push_back(std::move(bypass));
  }
  std::swap(networks_[request.network], network);
  rewire();
  return {};
}

Result<> PortTable::handle(const protocol::CloseNetwork& request) {
  const auto closed = networks_.extract(request.network);
  rewire();
  return {};
}

Result<> PortTable::handle(const protocol::SetClientSockets& request) {
  client_sockets_ = request;
  rewire();
  return {};
}

Result<std::vector<protocol::XskPlan>> PortTable::handle(const protocol::PlanXskPort& request) {
  close({request.port});
  auto port = std::make_unique<XskPort>(xsk_memory_, workers_);
  auto plans = TRY(port->plan(request));
  xsk_ports_[request.port] = std::move(port);
  return plans;
}

Result<> PortTable::handle(const protocol::MapXskQueue& request) {
  const auto port = xsk_ports_.find(request.port);
  if (port == xsk_ports_.end()) return fail(ENODEV, "port {} has not been planned", request.port);
  return port->second->map(request.queue, request.files);
}

Result<> PortTable::handle(const protocol::InheritXskQueue& request) {
  auto& port = xsk_ports_[request.port];
  if (!port) port = std::make_unique<XskPort>(xsk_memory_, workers_);
  Result<> inherited = port->inherit(request.files, request.counters);
  if (!inherited) close({request.port});
  return inherited;
}

Result<protocol::DpdkDevice> PortTable::handle(const protocol::ConnectDpdkPort& request) {
  if (request.device >= dpdk_devices_.size())
    return fail(ENODEV, "no DPDK device {}", request.device);
  DpdkPort* device = dpdk_devices_[request.device].get();
  const protocol::DpdkDevice described = TRY(device->connect(request.tap, request.counters));
  dpdk_ports_[request.port] = device;
  return described;
}

Result<> PortTable::handle(const protocol::ConfigurePort& request) {
  xsk_memory_.deal_out_inherited();
  Port& port = *TRY(find(request.port));
  TRY(port.prepare_for(request, [&] { stop(port); }));
  port.config = request.config;
  rewire();
  return {};
}

Result<> PortTable::handle(const protocol::ClosePort& request) {
  close({request.port});
  return {};
}

Result<> PortTable::handle(const protocol::CapturePort& request) {
  Port& port = *TRY(find(request.port));
  Mapping rings;
  if (request.memory) {
    rings =
        TRY(Mapping::shared(request.memory->get(), slots_.count() * sizeof(protocol::CaptureRing)));
  }
  std::swap(port.capture, rings);
  rewire();
  return {};
}

Result<protocol::KeepPorts> PortTable::handle(const protocol::KeepPorts& request) {
  // Their readers went with the previous broker.
  std::vector<Mapping> ended_captures;
  std::vector<protocol::PortId> unwanted;
  for (const auto& [id, port] : all()) {
    ended_captures.push_back(std::move(port->capture));
    if (!port->config || !contains(request.ports, id)) unwanted.push_back(id);
  }
  close(unwanted);
  const auto closed_networks = extract_unless(
      networks_, [&](u32 id, const auto& /*outlets*/) { return contains(request.networks, id); });
  rewire();

  protocol::KeepPorts kept;
  for (const auto& entry : all()) kept.ports.push_back(entry.first);
  return kept;
}

Result<protocol::HoldLifeline> PortTable::handle(const protocol::HoldLifeline& request) {
  if (!lifeline_) lifeline_ = request.socket;
  return protocol::HoldLifeline{lifeline_};
}

Result<> PortTable::handle(const protocol::NoteNicLosses& request) {
  const auto port = xsk_ports_.find(request.port);
  if (port == xsk_ports_.end()) return fail(ENODEV, "the dataplane has no port {}", request.port);
  port->second->note(request);
  return {};
}

Result<protocol::PortCounters> PortTable::handle(const protocol::ReadCounters& request) {
  return TRY(find(request.port))->read_counters();
}

int PortTable::watch_links() {
  for (const auto& [id, port] : dpdk_ports_) port->watch();
  return dpdk_ports_.empty() ? -1 : kLinkCheckIntervalMs;
}

bool PortTable::needs_privileges() const {
  return std::any_of(dpdk_devices_.begin(), dpdk_devices_.end(),
                     [](const auto& device) { return device->needs_privileges(); });
}

Result<Port*> PortTable::find(protocol::PortId id) {
  if (dpdk_ports_.contains(id)) return dpdk_ports_[id];
  const auto port = xsk_ports_.find(id);
  if (port == xsk_ports_.end()) return fail(ENODEV, "the dataplane has no port {}", id);
  return port->second.get();
}

std::map<protocol::PortId, Port*> PortTable::all() const {
  std::map<protocol::PortId, Port*> ports(dpdk_ports_.begin(), dpdk_ports_.end());
  for (const auto& [id, port] : xsk_ports_) ports[id] = port.get();
  return ports;
}

void PortTable::close(const std::vector<protocol::PortId>& ids) {
  for (const protocol::PortId id : ids) {
    if (const Result<Port*> port = find(id)) stop(**port);
    if (const auto dpdk_port = dpdk_ports_.extract(id)) dpdk_port.mapped()->disconnect();
    xsk_ports_.erase(id);
  }
}

void PortTable::stop(Port& port) {
  if (std::exchange(port.config, std::nullopt)) rewire();
}

void PortTable::wire_client_sockets(Wiring& wiring) const {
  for (const protocol::ClientSocket& socket : client_sockets_.sockets) {
    for (const Inlet& inlet : wiring.inlets) {
      if (inlet.config.network != socket.network || inlet.config.ifindex != socket.ifindex ||
          inlet.queue_index != socket.queue) {
        continue;
      }
      const auto outlet = std::make_shared<SocketOutlet>(client_sockets_.senders.at(socket.sender));
      outlet->send_all_on(socket.entrance);
      outlet->label_frames();
      wiring.own_outlets.push_back(outlet);
      wiring.sockets[socket.number] = {inlet.queue, outlet.get()};
    }
  }
}

void PortTable::rewire() {
  for (u32 worker = 0; worker < workers_.size(); ++worker) {
    Wiring wiring;
    for (const auto& [id, network] : networks_) {
      wiring.egresses[Wiring::key(id, 0)] = {.outlet = network.direct[worker].get()};
      for (const protocol::Link& link : network.links) {
        wiring.egresses[Wiring::key(id, link.ifindex)] = {network.outlet_of(worker),
                                                          max_frame_size(link.mtu), link.up};
      }
    }
    const auto add = [&](Port& port) {
      if (!port.config) return;
      const auto network = networks_.find(port.config->network);
      port.wire(worker, network == networks_.end() ? nullptr : network->second.outlet_of(worker),
                wiring);
    };
    for (const auto& entry : dpdk_ports_) add(*entry.second);
    for (const auto& entry : xsk_ports_) add(*entry.second);
    wire_client_sockets(wiring);
    workers_[worker]->rewire(std::move(wiring));
  }
}

}  // namespace xb::dataplane
