#include "broker/ports/ports.hpp"

#include <map>

#include "base/log.hpp"
#include "broker/ports/steered_port.hpp"
#include "broker/ports/tap_port.hpp"

namespace xb::broker {
namespace {

// A change in the number of queues is announced by no event.
constexpr std::chrono::milliseconds kPortCheckInterval{500};

// A new dataplane gets a resync, and a port that is astray is looked for.
bool is_routine(const Result<>& outcome) {
  return outcome || outcome.error().code == EPIPE || outcome.error().code == ENODEV;
}

void report_on(Port& port, const Result<>& outcome) {
  if (!port.is_news(outcome) || is_routine(outcome)) return;
  log::error("the port of interface {} is out of order, and will be tried again: {}",
             port.interface().index, outcome.error().text());
}

}  // namespace

void Ports::report(const Result<>& outcome) {
  const std::string failure = is_routine(outcome) ? "" : outcome.error().text();
  if (std::exchange(last_failure_, failure) == failure || failure.empty()) return;
  log::error("the ports are out of order, and will be tried again: {}", failure);
}

Port* Ports::find(const InterfaceRef& interface) {
  for (const auto& port : ports_) {
    if (!port->is_astray() && port->interface().key() == interface.key()) return port.get();
  }
  return nullptr;
}

Port* Ports::find(protocol::PortId id) {
  for (const auto& port : ports_) {
    if (port->id() == id) return port.get();
  }
  return nullptr;
}

void Ports::close_unneeded() {
  std::erase_if(ports_, [](const auto& port) {
    if (port->is_needed()) return false;
    port->close();
    return true;
  });
  networks_.keep_only(needed_networks());
}

PortNetworks::Needs Ports::needed_networks() {
  std::erase_if(egress_holds_, [](const auto& entry) { return entry.second.holders.expired(); });
  PortNetworks::Needs needs;
  for (const auto& [key, hold] : egress_holds_) needs[key.first].network = hold.network;
  for (const auto& port : ports_) {
    if (port->is_astray()) continue;
    PortNetworks::Need& need = needs[port->interface().network->id()];
    need.network = port->interface().network;
    need.pass_device |= port->steering() != Steering::dpdk;
  }
  return needs;
}

Result<> Ports::open_networks() {
  Result<> outcome;
  for (const auto& entry : needed_networks()) {
    const auto& network = entry.second.network;
    for (const Result<>& step :
         {networks_.check_pass_device(*network), networks_.update(network)}) {
      if (!step) outcome = step;
    }
  }
  return outcome;
}

void Ports::check_forever() {
  for (auto next_check = std::chrono::steady_clock::now();;) {
    networks_.wait_for_ruleset_change(kPortCheckInterval);
    if (std::chrono::steady_clock::now() < next_check) {
      const std::lock_guard lock(mutex_);
      if (is_resynced()) (void)open_networks();
      continue;
    }
    if (check()) some_are_astray();
    next_check = std::chrono::steady_clock::now() + kPortCheckInterval / 2;
  }
}

bool Ports::check() {
  const std::lock_guard lock(mutex_);
  if (!is_resynced()) return false;
  networks_.keep_only(needed_networks());
  const Result<> opened = open_networks();
  for (const auto& port : ports_) report_on(*port, port->check());
  const Result<> tied = lifeline_.tie();
  report(opened ? tied : opened);
  return has_strays();
}

bool Ports::has_strays() const {
  return std::any_of(ports_.begin(), ports_.end(),
                     [](const auto& port) { return port->is_astray(); });
}

Result<> Ports::restore() {
  TRY(networks_.restore());
  TRY(lifeline_.restore());
  TRY(SteeredPort::restore_all(around_, {networks_, lifeline_}, ports_));
  for (const auto& port : ports_) next_id_ = std::max(next_id_, port->id() + 1);
  TRY(TapPort::restore_or_create_all(around_, next_id_, ports_));
  std::sort(ports_.begin(), ports_.end(),
            [](const auto& one, const auto& other) { return one->id() < other->id(); });
  return {};
}

Result<InterfaceRef> Ports::reclaim(protocol::PortId id, const PortProgram& program) {
  const std::lock_guard lock(mutex_);
  Port* port = find(id);
  if (port == nullptr) return fail(ENODEV, "there is no port {}", id);
  TRY(port->reclaim(program));
  return port->interface();
}

Result<> Ports::hand_over_to_dataplane() {
  protocol::KeepPorts known;
  for (const auto& port : ports_) known.ports.push_back(port->id());
  for (const auto& entry : needed_networks()) known.networks.push_back(entry.first);
  const auto kept = TRY(around_.dataplane.call<protocol::KeepPorts>(known));
  networks_.on_dataplane_connected();
  lifeline_.on_dataplane_connected();
  for (const auto& port : ports_) {
    if (std::count(kept.ports.begin(), kept.ports.end(), port->id()) == 0) port->hand_over();
  }
  return {};
}

void Ports::resync() {
  const std::lock_guard lock(mutex_);
  // A dataplane that does not come up changes nothing.
  const Result<> handed_over = hand_over_to_dataplane();
  if (!handed_over) return report(handed_over);
  resynced_pid_ = around_.dataplane.pid();
  report(open_networks());
  for (const auto& port : ports_) {
    if (port->is_needed()) report_on(*port, port->sync());
  }
  report(lifeline_.tie());
  close_unneeded();
}

void Ports::prepare_handover() {
  const std::lock_guard lock(mutex_);
  lifeline_.expect_handover();
}

Result<protocol::PortId> Ports::attach(const InterfaceRef& interface, const PortProgram& program,
                                       bool generic) {
  const std::lock_guard lock(mutex_);
  if (!is_resynced()) return fail(EPIPE, "the dataplane has ended");
  if (Port* port = find(interface)) {
    TRY(port->run(program, generic));
    return port->id();
  }
  auto port =
      SteeredPort::create(around_, {networks_, lifeline_}, next_id_++, interface, program, generic);
  if (!port) {
    networks_.keep_only(needed_networks());
    return fail(port.error());
  }
  report(lifeline_.tie());
  return ports_.emplace_back(std::move(*port))->id();
}

void Ports::detach(protocol::PortId id) {
  const std::lock_guard lock(mutex_);
  Port* port = find(id);
  if (port == nullptr) return;
  port->forget_program();
  if (port->is_needed()) {
    if (is_resynced()) report_on(*port, port->sync());
    return;
  }
  if (!port->is_astray()) networks_.linger(*port->interface().network);
  port->close();
  std::erase_if(ports_, [&](const auto& each) { return each.get() == port; });
}

std::vector<Whereabouts> Ports::follow_strays() {
  const std::lock_guard lock(mutex_);
  std::vector<Whereabouts> strays;
  for (const auto& port : ports_) {
    if (!port->is_astray()) continue;
    strays.push_back(port->look_for_interface());
    if (!port->is_astray() && is_resynced()) report_on(*port, port->sync());
    strays.back().interface = port->interface();  // It may have moved again.
  }
  if (resynced_pid_) networks_.keep_only(needed_networks());
  return strays;
}

std::shared_ptr<void> Ports::hold_egress(const InterfaceRef& interface) {
  const std::lock_guard lock(mutex_);
  const Result<> opened = networks_.open(interface.network);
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
  if (!is_resynced()) return;
  for (const auto& port : ports_) {
    if (port->is_astray() || port->interface().network->id() != interface.network->id()) continue;
    if (port->interface().index == interface.index) {
      report_on(*port, port->sync());
    } else if (port->has_slaves()) {
      report_on(*port, port->check());
    }
  }
  networks_.on_interface_changed(interface.network);
}

bool Ports::on_interface_gone(const InterfaceRef& interface) {
  const std::lock_guard lock(mutex_);
  if (Port* port = find(interface)) port->go_astray();
  if (egress_holds_.erase(interface.key()) != 0) networks_.keep_only(needed_networks());
  return has_strays();
}

void Ports::close_all() {
  const std::lock_guard lock(mutex_);
  for (const auto& port : std::exchange(ports_, {})) port->close();
  egress_holds_.clear();
  networks_.close_all();
  lifeline_.forget();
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

void dismantle_ports(Vault& vault) {
  SteeredPort::dismantle_all(vault);
  TapPort::dismantle_all(vault);
  PortNetworks::dismantle(vault);
  (void)vault.restore<Lifeline::Record>([](const auto& /*record*/) { return fail(ESTALE); });
}

}  // namespace xb::broker
