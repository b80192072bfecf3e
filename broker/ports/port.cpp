#include "broker/ports/port.hpp"

#include <net/if.h>

namespace xb::broker {

Result<PortStatus> Port::status() const {
  const Interface link = TRY(details());
  PortStatus status{.name = link.name,
                    .ifindex = link.index,
                    .network_id = interface_.network->id(),
                    .steering = steering(),
                    .up = (link.flags & IFF_UP) != 0,
                    .mtu = link.mtu,
                    .program_id = program_.id};
  describe(status);
  status.counters = around_.dataplane.call<protocol::PortCounters>(protocol::ReadCounters{id_})
                        .value_or(protocol::PortCounters());
  return status;
}

Result<Interface> Port::details() const { return interface_.network->interface(interface_.index); }

protocol::PortConfig Port::config_for(const Interface& details) const {
  return {.network = static_cast<protocol::NetworkId>(interface_.network->id()),
          .ifindex = details.index,
          .mtu = details.mtu,
          .up = (details.flags & IFF_UP) != 0,
          .promiscuous = (details.flags & IFF_PROMISC) != 0 || details.master != 0,
          .address = std::to_array(details.address),
          .program_id = program_.id,
          .program_has_frags = program_.has_frags};
}

Result<> Port::configure(const protocol::PortConfig& config) const {
  TRY(around_.dataplane.call(protocol::ConfigurePort{id_, config}));
  return {};
}

Result<> Port::sync_with(const PortProgram& program) {
  const PortProgram previous = std::exchange(program_, program);
  Result<> synced = sync();
  if (!synced) program_ = previous;
  return synced;
}

// A dataplane that does not answer will be replaced by one without the port.
void Port::close_in_dataplane() const { (void)around_.dataplane.call(protocol::ClosePort{id_}); }

}  // namespace xb::broker
