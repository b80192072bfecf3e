#include "supervisor/stand_in.hpp"

#include <sys/socket.h>
#include <atomic>
#include "base/channel.hpp"
#include "base/process/process.hpp"
#include "base/process/threads.hpp"
#include "protocol/control.hpp"

namespace xb::supervisor {
namespace {

constexpr int kRequestPatienceMs = 500;
constexpr int kMaxScrapes = 4;

Result<SharedFd> own_pidfd() { return share(TRY(duplicate(TRY(Process::open(::getpid())).fd()))); }

}  // namespace

// Only root can connect.
void StandIn::serve_control(int listening, const protocol::Outage& outage) const {
  Channel command(Fd(::accept4(listening, nullptr, nullptr, SOCK_CLOEXEC)));
  if (command.fd() < 0) return;
  const auto request = command.receive<control::Request>(kRequestPatienceMs);
  if (!request) return;
  if (std::holds_alternative<control::Restart>(request->body)) {
    restart(share(command.release()));
  } else if (std::holds_alternative<control::Stop>(request->body)) {
    (void)command.answer(own_pidfd());
    stop();
  } else if (std::holds_alternative<control::GetStatus>(request->body)) {
    (void)command.answer(Result<std::string>(supervision.describe_outage(outage)));
  } else {
    (void)command.answer<void>(fail(ECHILD, "{}", outage.problem));
  }
}

// A scraper may be slow, so it gets a thread.
void StandIn::serve_metrics(int listening, const protocol::Outage& outage) const {
  static std::atomic<int> scrapes = 0;
  Fd connection(::accept4(listening, nullptr, nullptr, SOCK_CLOEXEC));
  if (!connection || scrapes == kMaxScrapes) return;
  ++scrapes;
  const Result<> started =
      start_thread([answer = supervision.answer_scrape, connection = std::move(connection),
                    status = supervision.describe_outage(outage)]() mutable {
        answer(std::move(connection), status);
        --scrapes;
      });
  if (!started) --scrapes;
}

}  // namespace xb::supervisor
