#include "broker/peers/supervisor_link.hpp"

#include <fcntl.h>

#include "protocol/build.hpp"

namespace xb::broker {

Result<Inheritance> SupervisorLink::connect() {
  TRY(checked(::fcntl(protocol::kSupervisorFd, F_SETFD, FD_CLOEXEC),
              "only the supervisor starts a broker; use `xdp-broker serve`"));
  channel_ = Channel(Fd(protocol::kSupervisorFd));
  TRY(protocol::require_same_build(channel_));
  Inheritance inheritance{TRY(channel_.receive<supervision::Welcome>())};
  for (u64 count = 0; count < inheritance.record_count; ++count) {
    auto record = TRY(channel_.receive<supervision::Record>());
    const std::string key = record.key;
    inheritance.records[key] = std::move(record);
  }
  return inheritance;
}

}  // namespace xb::broker
