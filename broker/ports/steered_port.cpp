#include "broker/ports/steered_port.hpp"

#include <linux/membarrier.h>
#include <net/if_arp.h>
#include <sys/syscall.h>

#include "base/kernel_version.hpp"
#include "base/log.hpp"
#include "base/scope_guard.hpp"
#include "broker/network/search.hpp"

namespace xb::broker {
namespace {

// Older kernels map a socket's rings only before it is bound.
bool sockets_can_be_inherited() {
  static const bool kCan = kernel_is_at_least(6, 4);
  return kCan;
}

void close_all_soon(std::vector<SteeredPort::Queue> queues) {
  for (SteeredPort::Queue& queue : queues) {
    close_soon(std::move(queue.files.socket));
    close_soon(std::move(queue.files.stack_socket));
  }
}

// A link knows its interface, in whichever namespace, by the program that only that one has.
Result<bool> is_hooked(const SteeringHook& hook, const Interface& link) {
  const SteeringHook::Place place = TRY(hook.place());
  return place.ifindex == link.index && place.program_id == link.kernel_program_id;
}

FindInterface hooked_by(const SteeringHook& hook) {
  return [&hook](const NetworkNamespace& network) -> Result<u32> {
    const Interface link = TRY(network.interface(TRY(hook.place()).ifindex));
    if (!TRY(is_hooked(hook, link))) return fail(ENODEV);
    return link.index;
  };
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
  TRY(port->start(link, generic));
  undo.dismiss();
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
    port->needs_new_program_ = !record.steering.has_its_maps() || !commons.lifeline.exists();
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
    Result<InterfaceRef> interface = fail(ENODEV);
    if (record.network) {
      interface = NetworkNamespace::open(record.network).map([&](const auto& network) {
        return InterfaceRef{network, record.ifindex};
      });
    }
    const SteeringHook& hook = record.steering;
    const bool is_linked = hook.link && hook.place().value_or(SteeringHook::Place()).ifindex != 0;
    if (is_linked && (!interface || hooked_by(hook)(*interface->network) != record.ifindex)) {
      interface = search_for_interface({}, hooked_by(hook));
    }
    hook.remove();
    if (interface) record.adjustments.undo(*interface);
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
  const auto return_tag = TRY(commons_.networks.return_tag());
  const Fd engaged = TRY(hook.install(interface_, link, {commons_.lifeline, return_tag}, generic));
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
  const auto return_tag = TRY(commons_.networks.return_tag());
  TRY(record_.steering.replace_program(interface_, link, {commons_.lifeline, return_tag},
                                       has_frags));
  return keep();
}

void SteeredPort::hand_over() {
  pass_device_ = 0;
  const auto inherit = [&](const Queue& queue) {
    const protocol::XskFiles& files = queue.files;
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
  Result<> configured = configure_for(link);
  return configured || configured.error().code != ENODEV ? configured : open_sockets(link);
}

Result<bool> SteeredPort::suits(const Interface& link) const {
  return pass_device_ == TRY(commons_.networks.pass_device_in(*interface_.network)) &&
         queue_configs(link) == configured_queues_;
}

bool SteeredPort::drops_large_frames(const Interface& link) const {
  return link.mtu > kLargestOneBufferMtu &&
         std::any_of(record_.queues.begin(), record_.queues.end(),
                     [](const Queue& queue) { return !queue.binding.multi_buffer; });
}

Result<std::vector<protocol::XskConfig>> SteeredPort::queue_configs(const Interface& link) const {
  std::vector<protocol::XskConfig> configs;
  for (const auto& [details, queues, ring_size, has_gro] :
       TRY(find_receivers(*interface_.network, link, has_slaves()))) {
    for (u32 queue = 0; queue < queues.rx; ++queue) {
      if (configs.size() == record_.queues.size()) return fail(ENODEV);
      const protocol::XskBinding& binding = record_.queues[configs.size()].binding;
      if (binding.ifindex != details.index || binding.queue != queue ||
          (binding.zero_copy && !binding.multi_buffer && link.mtu > kLargestOneBufferMtu)) {
        return fail(ENODEV);
      }
      const bool stands_by = has_slaves() && details.is_backup_slave;
      // What a NIC's own hook sees came off a wire, and the stack must verify it.
      configs.push_back(
          {.binding = binding,
           .master = details.master,
           .device_ring = binding.zero_copy ? ring_size : 0,
           .can_send = queue < queues.tx && !stands_by,
           .partial_checksums = !details.kind.empty() || steering() == Steering::generic,
           .gro = has_gro && steering() == Steering::native,
           .has_tag_prefixes = record_.steering.adds_tag_prefixes(link)});
    }
  }
  if (configs.size() != record_.queues.size()) return fail(ENODEV);
  return configs;
}

Result<> SteeredPort::open_sockets(const Interface& link) {
  release_sockets();
  const auto receivers = TRY(find_receivers(*interface_.network, link, has_slaves()));
  u32 count = 0;
  u32 nic_ring = 0;
  for (const Receiver& receiver : receivers) {
    count += receiver.queues.rx;
    if (steering() == Steering::native) nic_ring = std::max(nic_ring, receiver.ring_size);
  }
  const u32 most = has_slaves() ? SteeringHook::kMaxSlaveQueues : std::max(link.rx_queues, count);
  if (count > most) return fail(E2BIG, "the slaves have more than {} queues together", most);
  TRY(provide_counters(record_.counters, most));
  const auto plans = TRY(around_.dataplane.call<std::vector<protocol::XskPlan>>(
      protocol::PlanXskPort{id_, count, nic_ring, record_.counters}));
  if (plans.size() != count) return fail(EPROTO, "the dataplane has planned other queues");

  ScopeGuard undo([&] { release_sockets(); });
  std::vector<std::string> outcomes;
  for (const Receiver& receiver : receivers) {
    const auto its_plans = std::span(plans).subspan(record_.queues.size(), receiver.queues.rx);
    outcomes.push_back(TRY(open_sockets_on(receiver, its_plans)));
  }
  TRY(record_.adjustments.plan(interface_, receivers));
  // In this order, a port that has been started is complete even if we are killed.
  TRY(keep());
  TRY(configure_for(link));
  undo.dismiss();
  note_nic_losses(true);
  for (const std::string& outcome : outcomes) log::info("{}", outcome);
  return {};
}

Result<std::string> SteeredPort::open_sockets_on(const Receiver& receiver,
                                                 std::span<const protocol::XskPlan> plans) {
  const InterfaceRef interface { interface_.network, receiver.details.index };
  XskBinder binder(receiver.details, steering());
  for (u32 index = 0; index < plans.size(); ++index) {
    const u32 position = record_.queues.size();
    Queue& queue = record_.queues.emplace_back();
    queue.files.memory = plans[index].memory;
    queue.files.socket = share(TRY(create_xsk(*interface.network, plans[index])));
    queue.files.stack_socket = share(TRY(open_stack_socket(interface, steering())));
    TRY(around_.dataplane.call(protocol::MapXskQueue{id_, position, queue.files}));
    queue.binding = TRY(binder.bind(queue.files.socket->get(), index));
    TRY(record_.steering.add_socket(position, queue.binding, queue.files.socket->get()));
  }
  const protocol::XskBinding& last = record_.queues.back().binding;
  if (last.busy_poll) record_.adjustments.plan_busy_polling(interface_, receiver.details);
  if (last.zero_copy && plans.back().rx_ring_size <= receiver.ring_size) {
    log::warning("{}: {} buffers cannot fill its rings of {}; shorten those with `ethtool -G`",
                 receiver.details.name, plans.back().rx_ring_size, receiver.ring_size);
  }
  return fmt::format(
      "{}: steered in {} mode to {} AF_XDP socket(s), {}", receiver.details.name,
      kSteeringNames[static_cast<size_t>(steering())], plans.size(),
      binder.why_copying().empty() ? "zero-copy" : "copying: " + binder.why_copying());
}

void SteeredPort::note_nic_losses(bool is_first) const {
  if (is_astray() || pass_device_ == 0 || steering() != Steering::native) return;
  std::optional<u64> total;
  for (const Queue& queue : record_.queues) {
    if (queue.binding.queue != 0) continue;
    const Result<Interface> details = interface_.network->interface(queue.binding.ifindex);
    if (details && !details->kind.empty()) continue;
    const Result<u64> losses =
        details ? count_nic_losses(*interface_.network, *details) : fail(ENODEV);
    if (!losses) return;
    total = total.value_or(0) + *losses;
  }
  if (total) (void)around_.dataplane.call(protocol::NoteNicLosses{id_, is_first, *total});
}

void SteeredPort::release_sockets() {
  note_nic_losses(false);
  for (u32 position = 0; position < record_.queues.size(); ++position) {
    record_.steering.remove_socket(position, record_.queues[position].binding);
  }
  // The dataplane uses their buffers again, so no frame may still be on its way into one.
  if (std::exchange(pass_device_, 0) != 0) ::syscall(SYS_membarrier, MEMBARRIER_CMD_GLOBAL, 0, 0);
  close_in_dataplane();
  std::vector<Queue> released = std::exchange(record_.queues, {});
  // If this fails the queues stay taken, and the next attempt to open them comes here again.
  if (holds_sockets_in_vault_) (void)keep();
  close_all_soon(std::move(released));
}

Result<> SteeredPort::configure_for(const Interface& link) {
  if (drops_large_frames(link)) {
    log::warning("{}: packets above {} bytes need Linux 6.6, and are dropped", link.name,
                 kLargestOneBufferMtu);
  }
  const auto pass_device = TRY(commons_.networks.pass_device_in(*interface_.network));
  auto queues = TRY(queue_configs(link));
  const protocol::ConfigurePort request{id_, config_for(link), pass_device, std::move(queues)};
  TRY(commons_.networks.open(interface_.network));
  if (pass_device_ == 0) TRY(record_.adjustments.apply(interface_));
  TRY(around_.dataplane.call(request));
  pass_device_ = request.pass_device;
  configured_queues_ = request.queues;
  return {};
}

Result<> SteeredPort::keep() {
  record_.network = is_astray() ? nullptr : interface_.network->fd();
  record_.ifindex = interface_.index;
  Record kept = record_;
  if (!sockets_can_be_inherited()) {
    for (Queue& queue : kept.queues) queue.files = {};
  }
  TRY(around_.vault.keep(kept));
  holds_sockets_in_vault_ = !kept.queues.empty();
  return {};
}

Result<bool> SteeredPort::is_ours(const Interface& link) const {
  return record_.steering.link ? is_hooked(record_.steering, link) : true;
}

void SteeredPort::leave_namespace(const InterfaceRef& left) {
  // The interface may still be there, if it is our link that has been detached.
  if (left.network && is_deleted()) record_.adjustments.undo(left);
  record_.network = nullptr;
  release_sockets();
}

bool SteeredPort::is_deleted() const {
  if (!record_.steering.link) return true;
  const Result<SteeringHook::Place> place = record_.steering.place();
  return place && place->ifindex == 0;
}

Result<InterfaceRef> SteeredPort::search() {
  return search_everywhere(hooked_by(record_.steering));
}

void SteeredPort::close() {
  record_.steering.remove();
  close_in_dataplane();
  if (!is_astray()) record_.adjustments.undo(interface_);
  around_.vault.forget(Record::kType, id_);
  close_all_soon(std::move(record_.queues));
}

void SteeredPort::describe(PortStatus& status) const {
  note_nic_losses(false);
  status.zero_copy = status.busy_poll = !record_.queues.empty();
  for (const Queue& queue : record_.queues) {
    status.zero_copy &= queue.binding.zero_copy;
    status.busy_poll &= queue.binding.busy_poll;
  }
}

}  // namespace xb::broker
