#include "broker/calls/sessions.hpp"

#include <chrono>
#include <thread>

#include "broker/common/reserves.hpp"

namespace xb::broker {
namespace {

// Each costs a thread and two fds.
constexpr size_t kMaxSessions = 4096;
// How long a client whose memory stalls can delay the others behind its listener, at most twice.
constexpr auto kStallCheckPeriod = std::chrono::milliseconds(100);

}  // namespace

Result<> Sessions::restore() {
  return vault_.restore<Session::Record>([&](Session::Record record) -> Result<> {
    if (!record.listener || !record.slots) return fail(ESTALE);
    last_number_ = std::max(last_number_, record.number);
    return enter(std::move(record));
  });
}

void Sessions::resume() {
  const std::lock_guard lock(mutex_);
  for (const auto& [number, session] : sessions_) session->start();
}

Result<> Sessions::add(SharedFd listener, pid_t first_process, const SessionOptions& options) {
  SharedFd slots = share(TRY(create_shared_memory("xdp-broker-calls", Session::kSlotsSize)));
  TRY(check_spare_fds("another client", *slots, SpareFds::beside_clients));
  TRY(check_spare_threads("another client"));
  const std::lock_guard lock(mutex_);
  if (sessions_.size() >= kMaxSessions) {
    return fail(EUSERS, "the broker already serves {} commands and containers; end some",
                kMaxSessions);
  }
  const Session::Record record{++last_number_, first_process, options, std::move(listener),
                               std::move(slots)};
  TRY(vault_.keep(record));
  Result<> served = enter(record).map([&] { sessions_[record.number]->start(); });
  if (!served) vault_.forget(Session::Record::kType, record.number);
  return served;
}

Result<> Sessions::enter(Session::Record record) {
  const u64 number = record.number;
  Result<Mapping> slots = Mapping::shared(record.slots->get(), Session::kSlotsSize);
  if (!slots) {
    return fail(slots.error().code,
                "the broker has no memory for another client; raise its limit on address space");
  }
  auto session = std::make_shared<Session>(dispatcher_, std::move(record), std::move(*slots),
                                           [this, number] { end(number); });
  sessions_.emplace(number, session);
  has_sessions_.notify_one();
  return {};
}

void Sessions::end(u64 number) {
  const std::lock_guard lock(mutex_);
  vault_.forget(Session::Record::kType, number);
  sessions_.erase(number);
}

void Sessions::watch_for_stalls() {
  for (;;) {
    std::this_thread::sleep_for(kStallCheckPeriod);
    std::unique_lock lock(mutex_);
    has_sessions_.wait(lock, [&] { return !sessions_.empty(); });
    for (const auto& [number, session] : sessions_) session->relieve_stalled_leader();
  }
}

std::vector<Sessions::Summary> Sessions::summaries() const {
  const std::lock_guard lock(mutex_);
  std::vector<Summary> all;
  all.reserve(sessions_.size());
  for (const auto& [number, session] : sessions_) {
    all.push_back(
        {session->record().first_process, session->calls(), session->record().options.container});
  }
  return all;
}

std::optional<SessionOptions> Sessions::options_of(const std::string& container_key) const {
  const std::lock_guard lock(mutex_);
  for (auto next = sessions_.rbegin(); next != sessions_.rend(); ++next) {
    const SessionOptions& options = next->second->record().options;
    if (options.container_key == container_key) return options;
  }
  return std::nullopt;
}

}  // namespace xb::broker
