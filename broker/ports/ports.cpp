#include "broker/ports/ports.hpp"

#include <map>
#include <thread>

#include "base/log.hpp"
#include "broker/ports/sockets.hpp"
#include "broker/ports/steered_port.hpp"
#include "broker/ports/tap_port.hpp"

namespace xb::broker {
namespace {

// A change in the number of queues is announced by no event.
constexpr std::chrono::milliseconds kPortCheckInterval{500};

// A new dataplane gets a resync, and a deleted interface an event, so those failures are routine.
void report_port_failure(const Result<>& result) {
  if (result || result.error().code == EPIPE || result.error().code == ENODEV) return;
  log::error("a port is out of order: {}", result.error().text());
}

}  // namespace

Port* Ports::find(const InterfaceRef& interface) {
  for (const auto& port : ports_) {
    if (port->interface().key() == interface.key()) return port.get();
  }
  return nullptr;
}

void Ports::erase(const Port* port) {
  std::erase_if(ports_, [&](const auto& candidate) { return candidate.get() == port; });
}

std::map<protocol::NetworkId, std::shared_ptr<NetworkNamespace>> Ports::networks_in_use() {
  std::erase_if(egress_holds_, [](const auto& entry) { return entry.second.holders.expired(); });
  std::map<protocol::NetworkId, std::shared_ptr<NetworkNamespace>> networks;
  for (const auto& port : ports_) {
    networks[port->interface().network->id()] = port->interface().network;
  }
  for (const auto& [key, hold] : egress_holds_) networks[key.first] = hold.network;
  return networks;
}

Result<> Ports::open_network(const NetworkNamespace& network) {
  if (open_networks_.contains(network.id())) return {};
  const u32 workers = std::max<size_t>(around_.settings.cpus.size(), 1);
  protocol::OpenNetwork sockets = TRY(open_packet_sockets(network, workers));
  TRY(around_.dataplane.call(sockets));
  open_networks_[network.id()] = std::move(sockets);
  return {};
}

// The dataplane's sockets keep a namespace alive, so it has them only while they are needed.
void Ports::sync_networks() {
  const auto wanted = networks_in_use();
  for (const auto& entry : wanted) report_port_failure(open_network(*entry.second));
  std::erase_if(open_networks_, [&](const auto& entry) {
    if (wanted.contains(entry.first)) return false;
    (void)around_.dataplane.call(protocol::CloseNetwork{entry.first});
    return true;
  });
}

Result<> Ports::close_unknown_in_dataplane() {
  protocol::KeepPorts known;
  for (const auto& port : ports_) known.ports.push_back(port->id());
  for (const auto& entry : networks_in_use()) known.networks.push_back(entry.first);
  const auto kept = TRY(around_.dataplane.call<protocol::KeepPorts>(known));
  open_networks_.clear();
  for (const protocol::NetworkId id : kept.networks) open_networks_[id] = {};
  return {};
}

void Ports::close_our_copies_of_sockets() {
  std::vector<SharedFd> all;
  const auto add = [&](const std::vector<SharedFd>& some) {
    all.insert(all.end(), some.begin(), some.end());
  };
  for (const auto& port : ports_) add(port->take_sockets());
  for (auto& [id, sockets] : open_networks_) {
    add(std::exchange(sockets.wire_sockets, {}));
    add(std::exchange(sockets.stack_sockets, {}));
  }
  close_together(std::move(all));
}

void Ports::check_forever() {
  for (;;) {
    std::this_thread::sleep_for(kPortCheckInterval);
    const std::lock_guard lock(mutex_);
    if (!knows_programs_) continue;
    sync_networks();
    for (const auto& port : ports_) report_port_failure(port->check());
  }
}

Result<> Ports::restore() {
  TRY(TapPort::restore_or_create_all(around_, ports_));
  TRY(SteeredPort::restore_all(around_, ports_));
  next_id_ = around_.settings.ports.size();
  for (const auto& port : ports_) next_id_ = std::max(next_id_, port->id() + 1);
  return {};
}

Result<> Ports::reclaim(const InterfaceRef& interface, const PortProgram& program) {
  const std::lock_guard lock(mutex_);
  Port* port = find(interface);
  if (port == nullptr) return fail(ENODEV, "interface {} is not a port", interface.index);
  port->remember(program);
  return {};
}

void Ports::resync() {
  const std::lock_guard lock(mutex_);
  close_our_copies_of_sockets();
  std::erase_if(ports_,
                [](const auto& port) { return port->program().id == 0 && !port->detach(); });
  report_port_failure(close_unknown_in_dataplane());
  sync_networks();
  for (const auto& port : ports_) report_port_failure(port->sync());
  knows_programs_ = true;
}

Result<> Ports::attach(const InterfaceRef& interface, const PortProgram& program, bool generic) {
  const std::lock_guard lock(mutex_);
  if (Port* port = find(interface)) return port->run(program, generic);
  TRY(open_network(*interface.network));
  auto port = SteeredPort::create(around_, next_id_++, interface, program, generic);
  if (!port) {
    sync_networks();
    return fail(port.error());
  }
  ports_.push_back(std::move(*port));
  return {};
}

void Ports::detach(const InterfaceRef& interface) {
  const std::lock_guard lock(mutex_);
  Port* port = find(interface);
  if (port != nullptr && !port->detach()) erase(port);
  sync_networks();
}

std::shared_ptr<void> Ports::hold_egress(const InterfaceRef& interface) {
  const std::lock_guard lock(mutex_);
  const Result<> opened = open_network(*interface.network);
  if (!opened && opened.error().code != EPIPE) {
    log::warning("no port for a devmap's interface {}: {}", interface.index, opened.error().text());
    return nullptr;
  }

  EgressHold& hold = egress_holds_[interface.key()];
  std::shared_ptr<void> token = hold.holders.lock();
  if (!token) token = std::make_shared<u32>(interface.index);
  hold = {.network = interface.network, .holders = token};
  return token;
}

void Ports::on_interface_changed(const InterfaceRef& interface) {
  const std::lock_guard lock(mutex_);
  if (!knows_programs_) return;
  if (Port* port = find(interface)) report_port_failure(port->sync());
}

void Ports::on_interface_gone(const InterfaceRef& interface) {
  const std::lock_guard lock(mutex_);
  Port* port = find(interface);
  const bool was_held = egress_holds_.erase(interface.key()) != 0;
  if (port != nullptr && !port->on_interface_gone()) erase(port);
  if (port != nullptr || was_held) sync_networks();
}

void Ports::close_all() {
  const std::lock_guard lock(mutex_);
  for (const auto& port : std::exchange(ports_, {})) port->detach();
  egress_holds_.clear();
  sync_networks();
}

std::optional<u32> Ports::port_id(const InterfaceRef& interface) {
  const std::lock_guard lock(mutex_);
  const Port* port = find(interface);
  return port != nullptr ? std::optional(port->id()) : std::nullopt;
}

Result<> Ports::capture(const InterfaceRef& interface, const SharedFd& memory) {
  const std::lock_guard lock(mutex_);
  const Port* port = find(interface);
  if (port == nullptr) return fail(ENODEV, "the interface has no program and is no DPDK port");
  TRY(around_.dataplane.call(protocol::CapturePort{port->id(), memory}));
  return {};
}

std::vector<PortStatus> Ports::status() {
  const std::lock_guard lock(mutex_);
  std::vector<PortStatus> all;
  for (const auto& port : ports_) {
    if (Result<PortStatus> status = port->status()) all.push_back(std::move(*status));
  }
  return all;
}

}  // namespace xb::broker
