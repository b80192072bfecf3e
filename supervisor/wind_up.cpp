#include "supervisor/wind_up.hpp"

#include "base/process/process.hpp"
#include "base/scope_guard.hpp"
#include "protocol/supervised.hpp"
#include "supervisor/state_directory.hpp"
#include "supervisor/supervisor.hpp"

namespace xb::supervisor {
namespace {

Result<supervision::WoundUp> ask(const supervision::WindUp& request, Holder& holder) {
  constexpr int kPatienceMs = 20'000;
  auto [ours, theirs] = TRY(Channel::create_pair());
  Command command = own_executable({kWindUpSubcommand});
  command.fds = {{theirs.fd(), protocol::kSupervisorFd}};
  Process process = TRY(spawn(command));
  theirs = {};
  ScopeGuard end([&] { process.kill_and_reap(); });
  TRY(ours.send(request));
  TRY(protocol::send_held_fds(ours, holder.all(protocol::kBrokersFdPrefix)));
  const auto outcome = TRY(ours.await<supervision::WoundUp>(kPatienceMs));
  if (outcome.stays_for_clients) end.dismiss();
  return outcome;
}

}  // namespace

bool wind_up(const Directory& directory, Holder& holder, supervision::WindUp::Detach detach) {
  const auto outcome = ask({directory.path(), detach}, holder);
  if (!outcome) log::error("cannot wind up: {}", outcome.error().text());
  holder.release_all();
  directory.vacate();
  if (detach != supervision::WindUp::Detach::always && !(outcome && outcome->has_detached))
    return false;
  StateDirectory(directory.path()).remove();
  return true;
}

}  // namespace xb::supervisor
