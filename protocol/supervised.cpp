#include "protocol/supervised.hpp"

#include <poll.h>
#include <algorithm>
#include "base/process/pulse.hpp"
#include "protocol/build.hpp"
#include "protocol/state.hpp"

namespace xb::protocol {

Result<> Supervised::enrol() {
  TRY(checked(::fcntl(kSupervisorFd, F_SETFD, FD_CLOEXEC), "only `xdp-broker serve` starts this"));
  TRY(require_same_build(channel_));
  const auto enrolment = TRY(channel_.receive<Enrolment>());
  TRY(pulse::show_in(enrolment.pulse->get()));
  roster_ = TRY(Mapping::shared(enrolment.roster->get(), sizeof(state::Roster), PROT_READ));
  runtime::join_lock_peers(enrolment.name, *this);
  return {};
}

void Supervised::give_up(const Error& error, int status) const {
  // A supervisor of another build would not understand.
  if (roster_.size() == 0 || !report(Failed{error})) log::error("{}", error.text());
  ::_exit(status);
}

bool Supervised::is_alive(u32 name) const {
  const auto& names = roster_.as<const state::Roster>()->names;
  return std::find(std::begin(names), std::end(names), name) != std::end(names);
}

// A worker must not wait for a supervisor that does not read.
void Supervised::on_waiting(u32 holder, u32 waited_ms) const {
  pollfd room{.fd = channel_.fd(), .events = POLLOUT};
  if (::poll(&room, 1, 0) == 1) (void)report(Blocked{holder, waited_ms});
}

void Supervised::on_takeover() const { pulse::begin_slow_step(); }

Result<HeldFds> receive_held_fds(const Channel& supervisor) {
  for (HeldFds all;;) {
    const auto some = TRY(supervisor.receive<std::vector<HeldFd>>());
    if (some.empty()) return all;
    for (const HeldFd& held : some) all[held.name] = held.fd;
  }
}

Result<> send_held_fds(const Channel& child, const HeldFds& fds) {
  constexpr size_t kFdsInMessage = 250;
  std::vector<HeldFd> some;
  for (const auto& [name, fd] : fds) {
    some.push_back({name, fd});
    if (some.size() == kFdsInMessage) TRY(child.send(std::exchange(some, {})));
  }
  if (!some.empty()) TRY(child.send(some));
  return child.send(std::vector<HeldFd>());
}

}  // namespace xb::protocol
