#include "dataplane/control_loop.hpp"

#include <poll.h>

#include "base/log.hpp"
#include "base/process/pulse.hpp"
#include "protocol/dataplane.hpp"
#include "protocol/supervisor.hpp"

namespace xb::dataplane {

Result<> ControlLoop::run(const Channel& supervisor) {
  while (true) {
    std::array watched{pollfd{.fd = supervisor.fd(), .events = POLLIN},
                       pollfd{.fd = broker_.fd(), .events = POLLIN}};
    pulse::beat();
    const int until_links_ms = ports_.watch_links();
    if (ports_.needs_privileges()) return {};
    const int timeout_ms = std::min<u32>(until_links_ms, pulse::kPeriodMs);
    TRY(checked(TEMP_FAILURE_RETRY(::poll(watched.data(), watched.size(), timeout_ms)), "poll"));

    if (watched[0].revents != 0) {
      const auto started = supervisor.receive<protocol::PeerStarted>();
      if (!started) return started.error().code == EPIPE ? Result<>() : fail(started.error());
      broker_ = Channel(TRY(duplicate(started->channel->get())));
    } else if (watched[1].revents != 0) {
      pulse::begin_slow_step();  // A device may take seconds to start.
      const Result<> served = serve_request();
      if (served) continue;
      if (served.error().code != EPIPE) log::error("lost the broker: {}", served.error().text());
      broker_ = {};
    }
  }
}

Result<> ControlLoop::serve_request() {
  const auto request = broker_.receive<protocol::DataplaneRequest>();
  if (!request) {
    if (request.error().code == EPIPE) return fail(EPIPE);
    return broker_.answer(Result<>(fail(request.error())));
  }
  if (const auto* object_request = std::get_if<protocol::ObjectRequest>(&*request)) {
    return broker_.answer(store_.handle(*object_request));
  }
  if (const auto* test_run = std::get_if<protocol::TestRun>(&*request)) {
    return broker_.answer(test_runner_.start(*test_run));
  }
  if (std::holds_alternative<protocol::StartTimers>(*request)) {
    timers_.start_firing();
    return broker_.answer(Result<>());
  }
  if (const auto* logging = std::get_if<protocol::SetLogLevel>(&*request)) {
    log::set_level(logging->level);
    return broker_.answer(Result<>());
  }
  return std::visit([&](const auto& message) { return broker_.answer(ports_.handle(message)); },
                    std::get<protocol::PortRequest>(*request));
}

}  // namespace xb::dataplane
