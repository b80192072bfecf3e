#include "broker/supervisor/inheritance.hpp"

#include "broker/supervisor/messages.hpp"
#include "protocol/build.hpp"

namespace xb::broker {

Result<Inheritance> inherit_from_supervisor() {
  TRY(checked(::fcntl(protocol::kSupervisorFd, F_SETFD, FD_CLOEXEC),
              "only the supervisor starts a broker; use `xdp-broker serve`"));
  Channel supervisor{Fd(protocol::kSupervisorFd)};
  TRY(protocol::require_same_build(supervisor));
  auto welcome = TRY(supervisor.receive<supervision::Welcome>());
  if (welcome.settings.log_level) log::set_level(*welcome.settings.log_level);
  Vault::Records records;
  for (u64 count = 0; count < welcome.record_count; ++count) {
    auto record = TRY(supervisor.receive<supervision::Record>());
    records.emplace(std::move(record.key), Message{std::move(record.bytes), std::move(record.fds)});
  }
  Inheritance inheritance{.settings = std::move(welcome.settings)};
  inheritance.vault = std::make_unique<Vault>(std::move(supervisor), std::move(records));
  inheritance.control_socket = TRY(duplicate(welcome.control_socket->get()));
  inheritance.bpffs = Channel(TRY(duplicate(welcome.bpffs->get())));
  inheritance.dataplanes = Channel(TRY(duplicate(welcome.dataplanes->get())));
  return inheritance;
}

}  // namespace xb::broker
