#include "broker/ports/steered_port.hpp"

#include <linux/membarrier.h>
#include <net/if_arp.h>
#include <sys/syscall.h>

#include "base/kernel_version.hpp"
#include "base/log.hpp"
#include "base/scope_guard.hpp"
#include "broker/ports/sockets.hpp"

namespace xb::broker {
namespace {

// Older kernels map a socket's rings only before it is bound.
bool sockets_can_be_inherited() {
  static const bool kCan = kernel_is_at_least(6, 4);
  return kCan;
}

void close_all_soon(std::vector<protocol::XskFiles> queues) {
  for (protocol::XskFiles& queue : queues) {
    close_soon(std::move(queue.socket));
    close_soon(std::move(queue.stack_socket));
  }
}

}  // namespace

Result<std::unique_ptr<Port>> SteeredPort::create(const PortSurroundings& around,
                                                  const Commons& commons, protocol::PortId id,
                                                  const InterfaceRef& interface,
                                                  const PortProgram& program, bool generic) {
  const Interface link = TRY(interface.network->interface(interface.index));
  if (link.hardware_type != ARPHRD_ETHER && link.hardware_type != ARPHRD_LOOPBACK) {
    return fail(EOPNOTSUPP, "xdp-broker serves only Ethernet and loopback interfaces");
  }
  auto port = std::make_unique<SteeredPort>(around, commons, interface, Record{.id = id});
  port->program_ = program;
  port->record_.steering.has_frags = program.has_frags || generic;
  ScopeGuard undo([&] { port->close(); });
  port->record_.loopback = TRY(LoopbackChanges::plan(interface, link));
  TRY(port->start(link, generic));
  undo.dismiss();
  log::info("{}: steered in {} mode to {} AF_XDP socket(s), {}", link.name,
            kSteeringNames[static_cast<size_t>(port->steering())], port->record_.queues.size(),
            port->record_.binding.zero_copy ? "zero-copy" : "copying");
  return port;
}

Result<> SteeredPort::restore_all(const PortSurroundings& around, const Commons& commons,
                                  std::vector<std::unique_ptr<Port>>& ports) {
  return around.vault.restore<Record>([&](const Record& record) -> Result<> {
    auto network = record.network ? around.namespaces.of_fd(record.network) : nullptr;
    // Without the link there is nothing else to find the interface by.
    if (!network && !record.steering.link) return fail(network.error());
    auto port = std::make_unique<SteeredPort>(
        around, commons, InterfaceRef{network.value_or(nullptr), record.ifindex}, record);
    port->needs_new_program_ = !record.steering.sockets || !commons.lifeline.exists();
    if (port->is_astray()) {
      port->release_sockets();
    } else {
      (void)port->verify_place();
    }
    ports.push_back(std::move(port));
    return {};
  });
}

void SteeredPort::dismantle_all(Vault& vault) {
  (void)vault.restore<Record>([](const Record& record) {
    record.steering.remove();
    if (const auto network =
            record.network ? NetworkNamespace::open(record.network) : fail(ENODEV)) {
      record.loopback.undo({*network, record.ifindex});
    }
    return fail(ESTALE);
  });
}

SteeredPort::SteeredPort(const PortSurroundings& around, const Commons& commons,
                         InterfaceRef interface, Record record)
    : Port(around, record.id, std::move(interface)),
      commons_(commons),
      record_(std::move(record)),
      holds_sockets_in_vault_(!record_.queues.empty()) {}

Result<> SteeredPort::start(const Interface& link, bool generic) {
  const bool is_new = !record_.network;
  TRY(commons_.networks.pass_device_in(*interface_.network));
  SteeringHook hook = record_.steering;
  const Fd engaged = TRY(hook.install(
      interface_, link, {commons_.lifeline, TRY(commons_.networks.return_tag())}, generic));
  record_.steering = hook;
  needs_new_program_ = false;
  // A port that is put back stays shut if this fails. A new one is closed, and has lost no frame.
  if (!is_new) TRY(SteeringHook::engage(engaged));
  TRY(open_sockets(link));
  // The MTU of lo is 64 KiB, and most of its packets are small all the same.
  if (is_new && drops_large_frames(link) && link.hardware_type != ARPHRD_LOOPBACK) {
    return fail(EOPNOTSUPP, "xdp-broker needs Linux 6.6 for an MTU above {}; lower the MTU",
                kLargestOneBufferMtu);
  }
  TRY(record_.loopback.apply(interface_));
  in_sync_ = true;
  return SteeringHook::engage(engaged);
}

Result<> SteeredPort::run(const PortProgram& program, bool generic) {
  // The driver judges our program as it would the client's, for instance by the MTU.
  const Interface link = TRY(verify_place());
  const bool had_frags = record_.steering.has_frags;
  const bool has_frags = program.has_frags || generic || steering() == Steering::generic;
  if (has_frags != had_frags) TRY(replace_steering_program(link, has_frags));
  Result<> synced = sync_with(program);
  if (!synced && has_frags != had_frags) (void)replace_steering_program(link, had_frags);
  return synced;
}

Result<> SteeredPort::replace_steering_program(const Interface& link, bool has_frags) {
  if (!record_.steering.link) return fail(EAGAIN, "the interface is being set up again");
  TRY(record_.steering.replace_program(
      link, {commons_.lifeline, TRY(commons_.networks.return_tag())}, has_frags));
  return keep();
}

void SteeredPort::hand_over() {
  pass_device_ = 0;
  const auto inherit = [&](const protocol::XskFiles& files) {
    if (!sockets_can_be_inherited() || !files.socket || !files.memory || !files.stack_socket) {
      return false;
    }
    const auto taken =
        around_.dataplane.call(protocol::InheritXskQueue{id_, files, record_.counters});
    if (taken || taken.error().code == EPIPE) return true;
    log::warning("interface {} gets new sockets: {}", interface_.index, taken.error().text());
    return false;
  };
  if (!record_.counters || !std::all_of(record_.queues.begin(), record_.queues.end(), inherit)) {
    release_sockets();
  }
}

Result<> SteeredPort::sync_to(const Interface& link) {
  if (!record_.steering.link) {
    log::error("{}: its steering program was lost, and is put back", link.name);
    return start(link, steering() == Steering::generic);
  }
  if (needs_new_program_) {
    release_sockets();
    TRY(replace_steering_program(link, record_.steering.has_frags));
    needs_new_program_ = false;
  }
  Result<> configured = TRY(sockets_suit(link)) ? configure_for(link) : fail(ENODEV);
  return configured || configured.error().code != ENODEV ? configured : open_sockets(link);
}

Result<bool> SteeredPort::suits(const Interface& link) const {
  return pass_device_ == TRY(commons_.networks.pass_device_in(*interface_.network)) &&
         TRY(sockets_suit(link));
}

bool SteeredPort::drops_large_frames(const Interface& link) const {
  return !record_.binding.multi_buffer && link.mtu > kLargestOneBufferMtu;
}

Result<bool> SteeredPort::sockets_suit(const Interface& link) const {
  const protocol::XskBinding& binding = record_.binding;
  if (binding.zero_copy && drops_large_frames(link)) return false;
  const QueueCounts counts = TRY(count_queues(interface_, link));
  return counts.rx == record_.queues.size() && counts.tx == binding.tx_queues;
}

Result<> SteeredPort::open_sockets(const Interface& link) {
  release_sockets();
  const QueueCounts counts = TRY(count_queues(interface_, link));
  TRY(provide_counters(record_.counters, std::max(link.rx_queues, counts.rx)));
  const auto plans = TRY(around_.dataplane.call<std::vector<protocol::XskPlan>>(
      protocol::PlanXskPort{id_, counts.rx, record_.counters}));
  ScopeGuard undo([&] { release_sockets(); });
  std::vector<SharedFd> sockets;
  for (u32 queue = 0; queue < plans.size(); ++queue) {
    sockets.push_back(share(TRY(create_xsk(*interface_.network, plans[queue]))));
    record_.queues.push_back(
        {.socket = sockets.back(),
         .memory = plans[queue].memory,
         .stack_socket = share(TRY(open_stack_socket(interface_, steering())))});
    TRY(around_.dataplane.call(protocol::MapXskQueue{id_, queue, record_.queues.back()}));
  }
  record_.binding = TRY(bind_xsks(sockets, link, steering()));
  record_.binding.tx_queues = counts.tx;

  // In this order, a port that has been kept or started is complete even if we are killed.
  for (u32 queue = 0; queue < sockets.size(); ++queue) {
    TRY(record_.steering.add_socket(queue, sockets[queue]->get()));
  }
  TRY(keep());
  TRY(configure_for(link));
  undo.dismiss();
  return {};
}

void SteeredPort::release_sockets() {
  for (u32 queue = 0; queue < record_.queues.size(); ++queue) record_.steering.remove_socket(queue);
  // The dataplane uses their buffers again, so no frame may still be on its way into one.
  if (std::exchange(pass_device_, 0) != 0) ::syscall(SYS_membarrier, MEMBARRIER_CMD_GLOBAL, 0, 0);
  close_in_dataplane();
  std::vector<protocol::XskFiles> released = std::exchange(record_.queues, {});
  // If this fails the queues stay taken, and the next attempt to open them comes here again.
  if (holds_sockets_in_vault_) (void)keep();
  close_all_soon(std::move(released));
}

Result<> SteeredPort::configure_for(const Interface& link) {
  if (drops_large_frames(link)) {
    log::warning("{}: packets above {} bytes need Linux 6.6, and are dropped", link.name,
                 kLargestOneBufferMtu);
  }
  TRY(commons_.networks.open(*interface_.network));
  protocol::PortConfig config = config_for(link);
  // What a NIC's own hook sees came off a wire, and the stack must verify it.
  config.partial_checksums = !link.kind.empty() || steering() == Steering::generic;
  config.binding = record_.binding;
  config.pass_device = TRY(commons_.networks.pass_device_in(*interface_.network));
  TRY(configure(config));
  pass_device_ = config.pass_device;
  return {};
}

Result<> SteeredPort::keep() {
  record_.network = is_astray() ? nullptr : interface_.network->fd();
  record_.ifindex = interface_.index;
  Record kept = record_;
  if (!sockets_can_be_inherited())
    std::fill(kept.queues.begin(), kept.queues.end(), protocol::XskFiles());
  TRY(around_.vault.keep(kept));
  holds_sockets_in_vault_ = !kept.queues.empty();
  return {};
}

Result<bool> SteeredPort::is_ours(const Interface& link) const {
  if (!record_.steering.link) return true;
  const SteeringHook::Place place = TRY(record_.steering.place());
  return place.ifindex == link.index && place.program_id == link.kernel_program_id;
}

void SteeredPort::leave_namespace(const InterfaceRef& left) {
  // `lo` never moves: its namespace is ending, or our link has been detached.
  if (left.network && is_deleted()) record_.loopback.undo(left);
  record_.network = nullptr;
  release_sockets();
}

bool SteeredPort::is_deleted() const {
  if (!record_.steering.link) return true;
  const Result<SteeringHook::Place> place = record_.steering.place();
  return place && place->ifindex == 0;
}

Result<InterfaceRef> SteeredPort::search() {
  return search_everywhere([&](const NetworkNamespace& network) -> Result<u32> {
    const Interface link = TRY(network.interface(TRY(record_.steering.place()).ifindex));
    if (!TRY(is_ours(link))) return fail(ENODEV);
    return link.index;
  });
}

void SteeredPort::close() {
  record_.steering.remove();
  close_in_dataplane();
  if (!is_astray()) record_.loopback.undo(interface_);
  around_.vault.forget(Record::kType, id_);
  close_all_soon(std::move(record_.queues));
}

void SteeredPort::describe(PortStatus& status) const {
  status.zero_copy = record_.binding.zero_copy;
  status.busy_poll = record_.binding.busy_poll;
}

}  // namespace xb::broker
