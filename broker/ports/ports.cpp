#include "broker/ports/ports.hpp"

#include <map>

#include "base/log.hpp"
#include "broker/ports/sockets.hpp"
#include "broker/ports/steered_port.hpp"
#include "broker/ports/tap_port.hpp"
#include "broker/programs/program.hpp"
#include "broker/publish/dataplane_link.hpp"

namespace xb::broker {
namespace {

// A change in the number of queues is announced by no event.
constexpr std::chrono::milliseconds kPortCheckInterval{500};

using InterfaceKey = std::pair<u64, u32>;

InterfaceKey key_of_interface(const InterfaceRef& interface) {
  return {interface.network->id(), interface.index};
}

PortProgram for_port(const Program& program) { return {program.id(), program.has_frags()}; }

// A new dataplane gets a resync, and a deleted interface an event, so those failures are routine.
void report_port_failure(const Result<>& result) {
  if (result || result.error().code == EPIPE || result.error().code == ENODEV) return;
  log::error("a port is out of order: {}", result.error().text());
}

}  // namespace

struct Ports::State {
  struct EgressHold {
    std::shared_ptr<NetworkNamespace> network;
    std::weak_ptr<void> holders;
  };
  using NetworksById = std::map<protocol::NetworkId, std::shared_ptr<NetworkNamespace>>;

  explicit State(Broker& owner) : broker(owner) {}

  Port* find(const InterfaceRef& interface) {
    for (const auto& port : ports) {
      if (key_of_interface(port->interface()) == key_of_interface(interface)) return port.get();
    }
    return nullptr;
  }

  void erase(const Port* port) {
    std::erase_if(ports, [&](const auto& candidate) { return candidate.get() == port; });
  }

  void add_restored(std::vector<std::unique_ptr<Port>> restored) {
    for (auto& port : restored) {
      next_id = std::max(next_id, port->id() + 1);
      ports.push_back(std::move(port));
    }
  }

  NetworksById networks_in_use() {
    std::erase_if(egress_holds, [](const auto& entry) { return entry.second.holders.expired(); });
    NetworksById networks;
    for (const auto& port : ports) {
      networks[port->interface().network->id()] = port->interface().network;
    }
    for (const auto& [key, hold] : egress_holds) networks[key.first] = hold.network;
    return networks;
  }

  Result<> open_network(const NetworkNamespace& network) {
    if (open_networks.contains(network.id())) return {};
    const u32 workers = std::max<size_t>(broker.settings.cpus.size(), 1);
    protocol::OpenNetwork sockets = TRY(open_packet_sockets(network, workers));
    TRY(broker.dataplane->call(sockets));
    open_networks[network.id()] = std::move(sockets);
    return {};
  }

  // The dataplane's sockets keep a namespace alive, so it has them only while they are needed.
  void sync_networks() {
    const NetworksById wanted = networks_in_use();
    for (const auto& entry : wanted) report_port_failure(open_network(*entry.second));
    std::erase_if(open_networks, [&](const auto& entry) {
      if (wanted.contains(entry.first)) return false;
      (void)broker.dataplane->call(protocol::CloseNetwork{entry.first});
      return true;
    });
  }

  Result<> close_unknown_in_dataplane() {
    protocol::KeepPorts known;
    for (const auto& port : ports) known.ports.push_back(port->id());
    for (const auto& entry : networks_in_use()) known.networks.push_back(entry.first);
    const auto kept = TRY(broker.dataplane->call<protocol::KeepPorts>(known));
    open_networks.clear();
    for (const protocol::NetworkId id : kept.networks) open_networks[id] = {};
    return {};
  }

  void close_our_copies_of_sockets() {
    std::vector<SharedFd> all;
    const auto add = [&](const std::vector<SharedFd>& some) {
      all.insert(all.end(), some.begin(), some.end());
    };
    for (const auto& port : ports) add(port->take_sockets());
    for (auto& [id, sockets] : open_networks) {
      add(std::exchange(sockets.wire_sockets, {}));
      add(std::exchange(sockets.stack_sockets, {}));
    }
    close_together(std::move(all));
  }

  void check_periodically() {
    std::unique_lock lock(mutex);
    while (!wake_checker.wait_for(lock, kPortCheckInterval, [&] { return stopping; })) {
      sync_networks();
      for (const auto& port : ports) report_port_failure(port->check());
    }
  }

  Broker& broker;
  std::mutex mutex;
  std::vector<std::unique_ptr<Port>> ports;
  protocol::PortId next_id = 0;
  std::map<InterfaceKey, EgressHold> egress_holds;
  std::map<protocol::NetworkId, protocol::OpenNetwork> open_networks;
  std::thread checker;  // Runs from the first resync on.
  std::condition_variable wake_checker;
  bool stopping = false;
};

Ports::Ports(Broker& broker) : state_(std::make_unique<State>(broker)) {}

Ports::~Ports() {
  {
    const std::lock_guard lock(state_->mutex);
    state_->stopping = true;
  }
  state_->wake_checker.notify_one();
  if (state_->checker.joinable()) state_->checker.join();
}

Result<> Ports::restore() {
  auto taps = TRY(TapPort::restore_or_create_all(state_->broker));
  auto steered = TRY(SteeredPort::restore_all(state_->broker));
  const std::lock_guard lock(state_->mutex);
  state_->next_id = state_->broker.settings.ports.size();
  state_->add_restored(std::move(taps));
  state_->add_restored(std::move(steered));
  return {};
}

Result<> Ports::reclaim(const InterfaceRef& interface, const Program& program) {
  const std::lock_guard lock(state_->mutex);
  Port* port = state_->find(interface);
  if (port == nullptr) return fail(ENODEV, "interface {} is not a port", interface.index);
  port->remember(for_port(program));
  return {};
}

void Ports::resync() {
  const std::lock_guard lock(state_->mutex);
  state_->close_our_copies_of_sockets();
  std::erase_if(state_->ports,
                [](const auto& port) { return port->program().id == 0 && !port->detach(); });
  report_port_failure(state_->close_unknown_in_dataplane());
  state_->sync_networks();
  for (const auto& port : state_->ports) report_port_failure(port->sync());
  if (!state_->checker.joinable()) {
    state_->checker = std::thread([this] { state_->check_periodically(); });
  }
}

Result<Steering> Ports::attach(const InterfaceRef& interface, const Program& program,
                               bool generic) {
  const std::lock_guard lock(state_->mutex);
  if (Port* port = state_->find(interface)) {
    TRY(port->run(for_port(program), generic));
    return port->steering();
  }
  TRY(state_->open_network(*interface.network));
  auto port =
      SteeredPort::create(state_->broker, state_->next_id++, interface, for_port(program), generic);
  if (!port) {
    state_->sync_networks();
    return fail(port.error());
  }
  return state_->ports.emplace_back(std::move(*port))->steering();
}

void Ports::detach(const InterfaceRef& interface) {
  const std::lock_guard lock(state_->mutex);
  Port* port = state_->find(interface);
  if (port != nullptr && !port->detach()) state_->erase(port);
  state_->sync_networks();
}

Result<std::shared_ptr<void>> Ports::hold_egress(const InterfaceRef& interface) {
  const std::lock_guard lock(state_->mutex);
  const Result<> opened = state_->open_network(*interface.network);
  if (!opened && opened.error().code != EPIPE) return fail(opened.error());

  State::EgressHold& hold = state_->egress_holds[key_of_interface(interface)];
  std::shared_ptr<void> token = hold.holders.lock();
  if (!token) token = std::make_shared<u32>(interface.index);
  hold = {.network = interface.network, .holders = token};
  return token;
}

void Ports::on_interface_changed(const InterfaceRef& interface) {
  const std::lock_guard lock(state_->mutex);
  // Before the first resync, a restored port may not know its program yet.
  if (!state_->checker.joinable()) return;
  if (Port* port = state_->find(interface)) report_port_failure(port->sync());
}

void Ports::on_interface_gone(const InterfaceRef& interface) {
  const std::lock_guard lock(state_->mutex);
  Port* port = state_->find(interface);
  const bool was_held = state_->egress_holds.erase(key_of_interface(interface)) != 0;
  if (port != nullptr && !port->on_interface_gone()) state_->erase(port);
  if (port != nullptr || was_held) state_->sync_networks();
}

void Ports::close_all() {
  const std::lock_guard lock(state_->mutex);
  for (const auto& port : std::exchange(state_->ports, {})) port->detach();
  state_->egress_holds.clear();
  state_->sync_networks();
}

std::optional<u32> Ports::port_id(const InterfaceRef& interface) {
  const std::lock_guard lock(state_->mutex);
  const Port* port = state_->find(interface);
  return port != nullptr ? std::optional(port->id()) : std::nullopt;
}

Result<> Ports::capture(const InterfaceRef& interface, const SharedFd& memory) {
  const std::lock_guard lock(state_->mutex);
  const Port* port = state_->find(interface);
  if (port == nullptr) return fail(ENODEV, "the interface has no program and is no DPDK port");
  TRY(state_->broker.dataplane->call(protocol::CapturePort{port->id(), memory}));
  return {};
}

std::vector<PortStatus> Ports::status() {
  const std::lock_guard lock(state_->mutex);
  std::vector<PortStatus> all;
  for (const auto& port : state_->ports) {
    if (Result<PortStatus> status = port->status()) all.push_back(std::move(*status));
  }
  return all;
}

}  // namespace xb::broker
