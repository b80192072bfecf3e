#include "broker/ports/port.hpp"

#include <net/if.h>

#include "base/shared_memory.hpp"
#include "broker/network/search.hpp"

namespace xb::broker {
namespace {

// A search reads all of /proc, so one that fails is repeated ever less often.
constexpr std::chrono::seconds kLongestSearchInterval{4};

}  // namespace

Result<PortStatus> Port::status() const {
  if (is_astray()) return fail(ENODEV);
  const Interface link = TRY(interface_.network->interface(interface_.index));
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

Result<> Port::reclaim(const PortProgram& program) {
  program_ = program;
  in_sync_ = false;
  return {};
}

Result<> Port::sync() {
  in_sync_ = false;
  TRY(sync_to(TRY(verify_place())));
  in_sync_ = true;
  return {};
}

Result<> Port::check() { return in_sync_ && TRY(suits(TRY(verify_place()))) ? Result<>() : sync(); }

bool Port::is_news(const Result<>& outcome) {
  const int failure = outcome ? 0 : outcome.error().code;
  return std::exchange(last_failure_, failure) != failure;
}

Result<Interface> Port::verify_place() {
  if (is_astray()) return fail(ENODEV);
  Result<Interface> details = interface_.network->interface(interface_.index);
  if (details ? TRY(is_ours(*details)) : details.error().code != ENODEV) return details;
  go_astray();
  return fail(ENODEV);
}

void Port::go_astray() {
  in_sync_ = false;
  next_search_ = astray_since_ = Clock::now();
  leave_namespace(std::exchange(interface_, {}));
}

Whereabouts Port::look_for_interface() {
  if (Clock::now() >= next_search_ && !is_deleted()) {
    interface_ = search().value_or(InterfaceRef());
    const Clock::time_point now = Clock::now();
    next_search_ = now + std::min<Clock::duration>(now - astray_since_, kLongestSearchInterval);
  }
  return {.port = id_, .interface = interface_, .is_deleted = is_astray() && is_deleted()};
}

Result<InterfaceRef> Port::search_everywhere(const FindInterface& find) const {
  const InterfaceRef found = TRY(search_for_interface(around_.dataplane.own_processes(), find));
  return InterfaceRef{TRY(around_.namespaces.of_fd(found.network->fd())), found.index};
}

Result<> Port::provide_counters(SharedFd& counters, u32 queues) {
  if (counters) return {};
  counters = share(TRY(create_shared_memory("counters", (queues + 1) * protocol::kCounterSpace)));
  return {};
}

protocol::PortConfig Port::config_for(const Interface& details) const {
  return {.network = static_cast<protocol::NetworkId>(interface_.network->id()),
          .ifindex = details.index,
          .master = details.master,
          .mtu = details.mtu,
          .up = (details.flags & IFF_UP) != 0,
          .program_id = program_.id,
          .program_has_frags = program_.has_frags};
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
