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

Result<> PortTable::start(const protocol::Settings& settings) {
  TRY(start_workers(settings));
  if (!settings.ports.empty()) dpdk_ports_ = TRY(open_dpdk_ports(settings, workers_));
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
  if (request.wire_sockets.size() != workers_.size() ||
      request.stack_sockets.size() != workers_.size()) {
    return fail(EINVAL, "a namespace needs sockets for {} workers", workers_.size());
  }
  std::vector<NetworkOutlets> outlets;
  for (size_t worker = 0; worker < workers_.size(); ++worker) {
    outlets.push_back({.wire = std::make_unique<SocketOutlet>(request.wire_sockets[worker]),
                       .stack = std::make_unique<SocketOutlet>(request.stack_sockets[worker])});
  }
  std::swap(networks_[request.network], outlets);
  rewire();
  return {};
}

Result<> PortTable::handle(const protocol::CloseNetwork& request) {
  const auto closed = networks_.extract(request.network);
  rewire();
  return {};
}

Result<std::vector<protocol::XskPlan>> PortTable::handle(const protocol::PlanXskPort& request) {
  if (request.port < dpdk_ports_.size()) return fail(EINVAL, "{} is a DPDK port", request.port);
  TRY(handle(protocol::ClosePort{request.port}));
  auto port = TRY(XskPort::plan(request.queues, xsk_memory_, workers_));
  return xsk_ports_.emplace(request.port, std::move(port)).first->second->plans();
}

Result<> PortTable::handle(const protocol::MapXskPort& request) {
  const auto port = xsk_ports_.find(request.port);
  if (port == xsk_ports_.end()) return fail(ENODEV, "port {} has not been planned", request.port);
  return port->second->map(request.sockets);
}

Result<protocol::DpdkDevice> PortTable::handle(const protocol::ConnectDpdkPort& request) {
  if (request.port >= dpdk_ports_.size()) return fail(ENODEV, "no DPDK port {}", request.port);
  return dpdk_ports_[request.port]->connect(request.tap);
}

Result<> PortTable::handle(const protocol::ConfigurePort& request) {
  Port& port = *TRY(find(request.port));
  port.prepare_for(request.config, [&] { stop(port); });
  port.config = request.config;
  rewire();
  return {};
}

Result<> PortTable::handle(const protocol::ClosePort& request) {
  if (const Result<Port*> port = find(request.port)) stop(**port);
  xsk_ports_.erase(request.port);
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
  for (const auto& port : dpdk_ports_) ended_captures.push_back(std::move(port->capture));
  for (const auto& entry : xsk_ports_) ended_captures.push_back(std::move(entry.second->capture));

  const auto closed_ports = extract_unless(xsk_ports_, [&](u32 id, const auto& port) {
    return port->config && contains(request.ports, id);
  });
  const auto closed_networks = extract_unless(
      networks_, [&](u32 id, const auto& /*outlets*/) { return contains(request.networks, id); });
  rewire();

  protocol::KeepPorts kept;
  for (const auto& entry : xsk_ports_) kept.ports.push_back(entry.first);
  for (const auto& entry : networks_) kept.networks.push_back(entry.first);
  return kept;
}

Result<protocol::PortCounters> PortTable::handle(const protocol::ReadCounters& request) {
  return TRY(find(request.port))->read_counters();
}

int PortTable::watch_links() {
  for (const auto& port : dpdk_ports_) port->report_carrier();
  return dpdk_ports_.empty() ? -1 : kLinkCheckIntervalMs;
}

Result<Port*> PortTable::find(protocol::PortId id) {
  if (id < dpdk_ports_.size()) return dpdk_ports_[id].get();
  const auto port = xsk_ports_.find(id);
  if (port == xsk_ports_.end()) return fail(ENODEV, "the dataplane has no port {}", id);
  return port->second.get();
}

void PortTable::stop(Port& port) {
  port.config.reset();
  rewire();
}

void PortTable::rewire() {
  for (u32 worker = 0; worker < workers_.size(); ++worker) {
    Wiring wiring;
    for (const auto& [id, outlets] : networks_) {
      wiring.egresses[Wiring::key(id, 0)] = {.outlet = outlets[worker].wire.get()};
    }
    const auto add = [&](Port& port) {
      if (!port.config) return;
      const auto network = networks_.find(port.config->network);
      port.wire(worker, network == networks_.end() ? nullptr : &network->second[worker], wiring);
    };
    for (const auto& port : dpdk_ports_) add(*port);
    for (const auto& entry : xsk_ports_) add(*entry.second);
    workers_[worker]->rewire(std::move(wiring));
  }
}

}  // namespace xb::dataplane
