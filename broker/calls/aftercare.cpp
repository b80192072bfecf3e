#include "broker/calls/aftercare.hpp"

#include <poll.h>
#include <sys/ioctl.h>
#include "broker/calls/sockets.hpp"

namespace xb::broker {
namespace {

void answer(int listener, const seccomp_notif& call) {
  const bool is_bpf = is_bpf_call(call.data.arch, call.data.nr);
  Client(listener, call.id, static_cast<pid_t>(call.pid))
      .respond(0, is_bpf ? ENOTCONN : 0, !is_bpf);
}

}  // namespace

void Aftercare::finish_calls(const Session::Record& session) {
  if (!session.listener || !session.slots) return;
  const Result<Mapping> slots = Mapping::shared(session.slots->get(), Session::kSlotsSize);
  if (!slots) return;
  for (const seccomp_notif& call : std::span(slots->as<seccomp_notif>(), Session::kMaxThreads)) {
    if (Session::holds_call(call)) answer(session.listener->get(), call);
  }
}

Aftercare::Aftercare(const HeldFds& fds) {
  for (const auto& [name, fd] : fds) {
    if (check_is_listener(fd)) listeners_.push_back(fd);
  }
  serve_once(0);
}

void Aftercare::serve() {
  while (has_clients()) serve_once(-1);
}

void Aftercare::serve_once(int timeout_ms) {
  std::vector<pollfd> events;
  events.reserve(listeners_.size());
  for (const SharedFd& listener : listeners_) events.push_back({listener->get(), POLLIN});
  ::poll(events.data(), events.size(), timeout_ms);
  for (size_t index = 0; index < events.size(); ++index) {
    const auto [listener, wanted, happened] = events[index];
    if ((happened & POLLHUP) != 0) {
      listeners_[index].reset();
    } else if (seccomp_notif call{}; (happened & POLLIN) != 0 &&
                                     ::ioctl(listener, SECCOMP_IOCTL_NOTIF_RECV, &call) == 0) {
      answer(listener, call);
    }
  }
  std::erase(listeners_, nullptr);
}

}  // namespace xb::broker
