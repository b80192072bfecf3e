#include "broker/ports/steered_port.hpp"

#include <net/if_arp.h>

#include "base/log.hpp"
#include "broker/ports/sockets.hpp"

namespace xb::broker {

Result<std::unique_ptr<Port>> SteeredPort::create(const PortSurroundings& around,
                                                  protocol::PortId id,
                                                  const InterfaceRef& interface,
                                                  const PortProgram& program, bool generic) {
  const Interface link = TRY(interface.network->interface(interface.index));
  if (link.hardware_type != ARPHRD_ETHER && link.hardware_type != ARPHRD_LOOPBACK) {
    return fail(EOPNOTSUPP, "xdp-broker serves only Ethernet and loopback interfaces");
  }
  auto port = std::make_unique<SteeredPort>(
      around, interface,
      Record{.id = id, .network = interface.network->fd(), .ifindex = interface.index});
  port->program_ = program;
  if (const Result<> started = port->start(link, generic); !started) {
    port->detach();
    return fail(started.error());
  }
  log::info("{}: steered in {} mode to {} AF_XDP socket(s), {}", link.name,
            kSteeringNames[static_cast<size_t>(port->steering())], port->record_.queues,
            port->record_.binding.zero_copy ? "zero-copy" : "copying");
  return port;
}

Result<> SteeredPort::restore_all(const PortSurroundings& around,
                                  std::vector<std::unique_ptr<Port>>& ports) {
  return around.vault.restore<Record>([&](const Record& record) -> Result<> {
    const InterfaceRef interface { TRY(around.namespaces.of_fd(record.network)), record.ifindex };
    auto port = std::make_unique<SteeredPort>(around, interface, record);
    port->engaged_ = true;
    ports.push_back(std::move(port));
    return {};
  });
}

SteeredPort::SteeredPort(const PortSurroundings& around, InterfaceRef interface, Record record)
    : Port(around, record.id, std::move(interface)), record_(std::move(record)) {}

Result<> SteeredPort::start(const Interface& link, bool generic) {
  record_.steering =
      TRY(SteeringHook::install(interface_, link, program_.has_frags || generic, generic));
  record_.stack = TRY(StackHook::install(interface_, link, steering()));
  TRY(open_sockets(link));
  // The MTU of lo is 64 KiB, and most of its packets are small all the same.
  if (drops_large_frames(link) && link.hardware_type != ARPHRD_LOOPBACK) {
    return fail(EOPNOTSUPP, "xdp-broker needs Linux 6.6 for an MTU above {}; lower the MTU",
                kLargestOneBufferMtu);
  }
  in_sync_ = true;
  return engage(record_.steering.has_frags);
}

Result<> SteeredPort::run(const PortProgram& program, bool generic) {
  // The driver judges our program as it would the client's, for instance by the MTU.
  const bool had_frags = record_.steering.has_frags;
  const bool has_frags = program.has_frags || generic || steering() == Steering::generic;
  if (has_frags != had_frags) TRY(engage(has_frags));
  Result<> synced = sync_with(program);
  if (!synced && has_frags != had_frags) (void)engage(had_frags);
  return synced;
}

Result<> SteeredPort::sync() {
  in_sync_ = false;
  const Interface link = TRY(details());
  const Result<> configured = TRY(sockets_suit(link)) ? configure_for(link) : fail(ENODEV);
  if (!configured && configured.error().code != ENODEV) return fail(configured.error());
  if (!configured) TRY(open_sockets(link));
  in_sync_ = true;
  return {};
}

Result<> SteeredPort::check() {
  return in_sync_ && TRY(sockets_suit(TRY(details()))) ? Result<>() : sync();
}

bool SteeredPort::drops_large_frames(const Interface& link) const {
  return !record_.binding.multi_buffer && link.mtu > kLargestOneBufferMtu;
}

Result<bool> SteeredPort::sockets_suit(const Interface& link) const {
  const protocol::XskBinding& binding = record_.binding;
  if (binding.zero_copy && drops_large_frames(link)) return false;
  const QueueCounts counts = TRY(count_queues(interface_, link));
  return counts.rx == record_.queues && counts.tx == binding.tx_queues;
}

Result<> SteeredPort::open_sockets(const Interface& link) {
  close_together(take_sockets());
  const QueueCounts counts = TRY(count_queues(interface_, link));
  const auto plans = TRY(around_.dataplane.call<std::vector<protocol::XskPlan>>(
      protocol::PlanXskPort{id_, counts.rx}));
  std::vector<SharedFd> sockets;
  sockets.reserve(plans.size());
  for (const protocol::XskPlan& plan : plans) {
    sockets.push_back(share(TRY(create_xsk(*interface_.network, plan))));
  }
  TRY(around_.dataplane.call(protocol::MapXskPort{id_, sockets}));
  record_.binding = TRY(bind_xsks(sockets, link, steering()));
  record_.binding.tx_queues = counts.tx;
  record_.queues = counts.rx;

  // In this order, a port that the dataplane has started is complete even if we are killed.
  for (u32 queue = 0; queue < sockets.size(); ++queue) {
    TRY(record_.steering.add_socket(queue, sockets[queue]->get()));
  }
  // A queue fails open only once its socket has closed, and that must not depend on us.
  if (!around_.settings.fail_open) sockets_ = std::move(sockets);
  if (engaged_) TRY(around_.vault.keep(record_));
  return configure_for(link);
}

Result<> SteeredPort::configure_for(const Interface& link) const {
  if (drops_large_frames(link)) {
    log::warning("{}: packets above {} bytes need Linux 6.6, and are dropped", link.name,
                 kLargestOneBufferMtu);
  }
  protocol::PortConfig config = config_for(link);
  // What a NIC's own hook sees came off a wire, and the stack must verify it.
  config.partial_checksums = !link.kind.empty() || steering() == Steering::generic;
  config.binding = record_.binding;
  return configure(config);
}

Result<> SteeredPort::engage(bool has_frags) {
  TRY(record_.steering.engage({.has_frags = has_frags,
                               .fail_open = around_.settings.fail_open,
                               .return_tag = record_.stack.return_tag}));
  engaged_ = true;
  return around_.vault.keep(record_);
}

bool SteeredPort::detach() {
  // The way back goes last: without it, a frame that the dataplane passes would leave by the wire.
  record_.steering.remove();
  close_in_dataplane();
  close_together(take_sockets());
  record_.stack.remove(interface_);
  around_.vault.forget(Record::kType, id_);
  return false;
}

void SteeredPort::describe(PortStatus& status) const {
  status.zero_copy = record_.binding.zero_copy;
  status.busy_poll = record_.binding.busy_poll;
}

}  // namespace xb::broker
