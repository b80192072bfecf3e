#include <csignal>

#include "base/log.hpp"
#include "base/process/process.hpp"
#include "cli/commands.hpp"
#include "cli/control_client.hpp"
#include "cli/errors.hpp"
#include "supervisor/supervisor.hpp"

namespace xb::cli {
namespace {

// A hung broker is replaced well within the first. The second covers the supervisor's own limits.
constexpr int kAnswerPatienceMs = 10'000;
constexpr int kEndPatienceMs = 40'000;

Result<> end_supervisor(const ControlClient& client, pid_t pid) {
  // Its pid means nothing to us if it lies in another namespace.
  const Process owner = Process::open(pid).value_or(Process());
  (void)owner.send_signal(SIGCONT);
  const Result<SharedFd> pidfd = client.ask<SharedFd>(control::Stop{}, kAnswerPatienceMs);
  if (pidfd && Process::of_pidfd(TRY(duplicate((*pidfd)->get()))).await_end(kEndPatienceMs))
    return {};
  if (!owner) return pidfd ? fail(ETIMEDOUT, "the supervisor has not ended") : fail(pidfd.error());
  // One that refuses connections is about to serve, or to end.
  if (!pidfd && pidfd.error().code == ECONNREFUSED) {
    constexpr int kPauseMs = 50;
    return owner.await_end(kPauseMs) ? Result<>() : fail(EAGAIN);
  }
  tell_user(fmt::format("the supervisor (pid {}) does not end; killing it", pid));
  (void)owner.send_signal(SIGKILL);
  if (owner.await_end(kAnswerPatienceMs)) return {};
  return fail(ETIMEDOUT, "the supervisor (pid {}) cannot be killed", pid);
}

}  // namespace

// Whatever a supervisor leaves behind, by dying now or earlier, is discarded here.
Result<> stop() {
  constexpr int kAttempts = 200;
  const ControlClient client = TRY(ControlClient::open());
  log::start("stop");
  bool had_supervisor = false;
  for (int attempt = 0; attempt < kAttempts; ++attempt) {
    if (const std::optional<pid_t> owner = client.directory().owner()) {
      had_supervisor = true;
      const Result<> ended = end_supervisor(client, *owner);
      if (!ended && ended.error().code == EAGAIN) continue;
      TRY(Result<>(ended));
    }
    Result<> discarded = ::geteuid() == 0 ? supervisor::discard_state() : fail(ENOENT);
    const int code = discarded ? 0 : discarded.error().code;
    // Another supervisor may have started since ours ended, and is none of our business.
    if (had_supervisor && (code == ENOENT || code == EADDRINUSE)) return {};
    if (code == ENOENT)
      return client.ask<SharedFd>(control::Stop{}, kAnswerPatienceMs)
          .map([](const SharedFd& /*pidfd*/) {});
    if (code != EADDRINUSE) return discarded;
  }
  return fail(ETIMEDOUT, "a supervisor has {}, and does not listen", client.directory().path());
}

}  // namespace xb::cli
