#include "supervisor/overseer.hpp"

#include <poll.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <algorithm>
#include <array>
#include <csignal>
#include "base/files.hpp"
#include "protocol/supervised.hpp"

namespace xb::supervisor {
namespace {

using namespace std::chrono_literals;
using protocol::Phase;

constexpr auto kStartPatience = 60s;
constexpr auto kTrialPatience = 18s;
constexpr auto kEndPatience = 15s;
constexpr std::chrono::milliseconds kLastBurstPatience = 2s;
// How long a lock in a map may hold up a worker, and any other thread.
constexpr u32 kWorkerLockPatienceMs = 500;
constexpr u32 kLockPatienceMs = 30'000;

}  // namespace

Overseer::Overseer(Parts parts)
    : parts_(std::move(parts)),
      stand_in_{parts_.supervision, [this] { begin_ending(Ending::stop); },
                [this](const SharedFd& requester) { begin_restart(requester); }},
      dataplane_("dataplane",
                 {.path = "xdp-broker-dataplane", .executable = parts_.installation.dataplane},
                 parts_.roster, state::Roster::dataplane),
      broker_("broker", own_executable({kBrokerSubcommand}), parts_.roster, state::Roster::broker),
      deadline_(Clock::now() + kStartPatience) {}

Result<Ending> Overseer::run() {
  while (!ending_ || broker_.process()) {
    if (!ending_ && Clock::now() >= dataplane_.due())
      start(dataplane_, &Overseer::welcome_dataplane);
    if (!ending_ && Clock::now() >= broker_.due()) start(broker_, &Overseer::welcome_broker);
    Result<> outcome = handle_events().and_then([this] { return judge_health(); });
    if (outcome) continue;
    if (previous_deadline_) end_previous_dataplane();
    return fail(outcome.error());
  }
  if (previous_deadline_) end_previous_dataplane();
  if (!previous_.process) previous_ = dataplane_.pass_on();
  // A DPDK device has one owner at a time.
  if (ending_ != Ending::restart || !parts_.config.settings.ports.empty()) end_previous_dataplane();
  return *ending_;
}

void Overseer::start(Child& child, Result<> (Overseer::*welcome)()) {
  if (!child.start()) {
    is_hopeless_ = true;
    return;
  }
  Result<> welcomed = (this->*welcome)().and_then([this] { return introduce(); });
  if (welcomed || welcomed.error().code == EPIPE) return;
  child.note_last_words(std::move(welcomed.error()));
  (void)child.process().send_signal(SIGKILL);
}

Result<> Overseer::welcome_broker() {
  auto [ours, theirs] = TRY(Channel::create_pair());
  TRY(checked(::fcntl(ours.fd(), F_SETFL, O_NONBLOCK), "fcntl"));
  announcements_ = std::move(ours);
  supervision::Welcome welcome = parts_.sockets;
  welcome.settings = parts_.config.settings;
  welcome.bpffs = share(TRY(parts_.bpffs.connect()).release());
  welcome.announcements = share(theirs.release());
  welcome.compiler = parts_.installation.compiler;
  welcome.previous_dataplane = previous_.channel;
  TRY(broker_.channel().send(welcome));
  return protocol::send_held_fds(broker_.channel(), parts_.holder.all(protocol::kBrokersFdPrefix));
}

Result<> Overseer::welcome_dataplane() { return dataplane_.channel().send(parts_.config.settings); }

// Gives both a new channel to the other. If one has just died, its successor gets another.
Result<> Overseer::introduce() {
  if (broker_.channel().fd() < 0 || dataplane_.channel().fd() < 0) return {};
  auto [brokers, dataplanes] = TRY(Channel::create_pair());
  TRY(dataplane_.channel().send(
      protocol::PeerStarted{broker_.process().pid(), share(dataplanes.release())}));
  if (const auto& trouble = dataplane_.trouble())
    TRY(announcements_.send<supervision::Announcement>(
        supervision::DataplaneTrouble{trouble->text()}));
  return announcements_.send<supervision::Announcement>(
      protocol::PeerStarted{dataplane_.process().pid(), share(brokers.release())});
}

Result<> Overseer::handle_events() {
  const auto readable = [](int fd) { return pollfd{.fd = fd, .events = POLLIN}; };
  const auto number = [](const SharedFd& fd, bool is_wanted) {
    return fd && is_wanted ? fd->get() : -1;
  };
  const bool stands_in = !broker_.is_up() && !shown_problem_.empty();
  std::array events{readable(broker_.channel().fd()),
                    readable(dataplane_.channel().fd()),
                    readable(broker_.process().fd()),
                    readable(dataplane_.process().fd()),
                    readable(previous_.process.fd()),
                    readable(trial_ ? trial_->process().fd() : -1),
                    readable(parts_.signals),
                    readable(parts_.takeover.socket()),
                    readable(number(parts_.sockets.control_socket, stands_in)),
                    readable(number(parts_.sockets.metrics_socket, stands_in)),
                    pollfd{.fd = number(parts_.succession.lifeline(), ending_ != Ending::stop)}};
  const auto next = ending_ ? next_look_ : std::min({next_look_, broker_.due(), dataplane_.due()});
  const auto wait = std::chrono::ceil<std::chrono::milliseconds>(
      std::max(next - Clock::now(), Clock::duration::zero()));
  TRY(checked(TEMP_FAILURE_RETRY(::poll(events.data(), events.size(), wait.count())), "poll"));
  const auto& [from_broker, from_dataplane, broker_end, dataplane_end, previous_end, trial_end,
               signal, newcomer, command, scrape, hang_up] = events;

  if (from_broker.revents != 0) take_report(broker_);
  if (from_dataplane.revents != 0) take_report(dataplane_);
  if (broker_end.revents != 0 || broker_.lingers()) TRY(bury(broker_));
  if (dataplane_end.revents != 0 || dataplane_.lingers()) TRY(bury(dataplane_));
  if (previous_end.revents != 0) reap_previous_dataplane();
  if (trial_end.revents != 0 && trial_) end_trial();
  if (signal.revents != 0) handle_signal();
  if (newcomer.revents != 0) meet_newcomer();
  if (hang_up.revents != 0) begin_ending(Ending::stop);
  const auto outage = [this] {
    return protocol::Outage{parts_.directory.path(), shown_problem_,
                            dataplane_.is_up() ? dataplane_.process().pid() : 0};
  };
  if (command.revents != 0) stand_in_.serve_control(command.fd, outage());
  if (scrape.revents != 0) stand_in_.serve_metrics(scrape.fd, outage());
  if (Clock::now() >= next_look_) look_around();
  return {};
}

Result<> Overseer::bury(Child& child) {
  // It may have acknowledged what its last messages keep.
  while (take_report(child)) {
  }
  const Exit exit = TRY(child.reap(ending_.has_value()));
  is_hopeless_ = is_hopeless_ ||
                 (child.trouble() &&
                  (&child == &broker_ ? !has_served_ : exit.status == protocol::kExitBadSettings));
  if (&child == &dataplane_ && child.trouble() && broker_.process()) {
    (void)announcements_.send<supervision::Announcement>(
        supervision::DataplaneTrouble{child.trouble()->text()});
  }
  return {};
}

void Overseer::look_around() {
  next_look_ = Clock::now() + PulseWatch::kLookPeriod;
  parts_.manager.feed_watchdog();
  broker_.check_pulse();
  dataplane_.check_pulse();
  if (previous_deadline_ && Clock::now() >= *previous_deadline_)
    (void)previous_.process.send_signal(SIGKILL);
  if (Clock::now() < deadline_) return;
  if (ending_) broker_.kill("does not end");
  if (trial_) end_trial();
}

const Error* Overseer::trouble() const {
  for (const Child* child : {&broker_, &dataplane_}) {
    if (const std::optional<Error>& trouble = child->trouble()) return &*trouble;
  }
  return nullptr;
}

// A first start that fails is given up. After that, programs are attached and clients wait, so we
// try for ever.
Result<> Overseer::judge_health() {
  if (ending_) return {};
  const Error* error = trouble();
  if (!has_forwarded_ && parts_.succession.can_fall_back()) {
    if (error != nullptr) return fail(*error);
    if (Clock::now() >= deadline_)
      return fail(ETIMEDOUT, "they took more than {} s", kStartPatience.count());
  } else if (!has_forwarded_ && error != nullptr && parts_.is_first && is_hopeless_) {
    return fail(*error);
  }
  const std::string problem = error != nullptr ? error->text() : "";
  if (std::exchange(shown_problem_, problem) == problem) return {};
  parts_.manager.show_status(problem.empty() ? "" : "UNHEALTHY: " + problem);
  if (error == nullptr) return {};
  log::error("{}; trying again every few seconds", problem);
  if (!has_forwarded_ && !trial_) parts_.succession.finish(fail(*error));
  return {};
}

// Returns whether there was one.
bool Overseer::take_report(Child& child) {
  if (child.channel().fd() < 0) return false;
  auto report = child.channel().receive<protocol::Report>(0);
  if (!report) {
    const int code = report.error().code;
    if (code == EPIPE) child.close_channel();
    if (code == EPIPE || code == ETIMEDOUT) return false;
    log::error("lost a message from the {}: {}", child.name(), report.error().text());
    return code == EMFILE || code == EPROTO;
  }
  if (auto* failed = std::get_if<protocol::Failed>(&*report))
    child.note_last_words(std::move(failed->error));
  if (const auto* blocked = std::get_if<protocol::Blocked>(&*report)) handle(*blocked, child);
  // The dataplane runs clients' code.
  if (&child != &broker_) return true;
  if (const auto* phase = std::get_if<Phase>(&*report)) handle(*phase);
  if (const auto* forwarding = std::get_if<protocol::Forwarding>(&*report);
      forwarding != nullptr && forwarding->dataplane == dataplane_.process().pid())
    dataplane_.note_up();
  note_readiness();
  if (const auto* asked = std::get_if<protocol::RestartAsked>(&*report))
    begin_restart(asked->connection);
  if (const auto* held = std::get_if<protocol::HeldFd>(&*report)) {
    if (held->fd) {
      (void)parts_.holder.hold(held->name, held->fd);
    } else {
      parts_.holder.release(held->name);
    }
  }
  return true;
}

// The lock is never taken from its holder, which must therefore run on or die.
void Overseer::handle(const protocol::Blocked& blocked, const Child& waiter) {
  for (Child* holder : {&broker_, &dataplane_}) {
    if (!holder->holds_locks_as(blocked.holder)) continue;
    const bool stops_traffic = holder == &broker_ && &waiter == &dataplane_;
    if (blocked.waited_ms >= (stops_traffic ? kWorkerLockPatienceMs : kLockPatienceMs)) {
      holder->kill("does not let go of a map's lock");
    } else if (stops_traffic && holder->process().is_stopped()) {
      log::warning("the broker was paused with a lock that a worker needs; continuing it");
      (void)holder->process().send_signal(SIGCONT);
    }
  }
}

void Overseer::handle(Phase phase) {
  switch (phase) {
    case Phase::loaded:
      if (previous_.process) previous_deadline_ = Clock::now() + kLastBurstPatience;
      break;
    case Phase::serving:
      broker_.note_up();
      if (!std::exchange(has_served_, true)) parts_.supervision.on_serving();
      break;
    case Phase::stopping:
      begin_ending(Ending::stop);
      break;
  }
}

void Overseer::note_readiness() {
  if (!broker_.is_up() || !dataplane_.is_up() || std::exchange(has_forwarded_, true)) return;
  log::info("ready, serving {}", parts_.directory.path());
  parts_.manager.announce_readiness();
  parts_.holder.begin_storing();
  keep_way_back();
  parts_.takeover.dismiss_predecessor();
  if (const std::string& path = parts_.supervision.ready_file; !path.empty()) {
    if (const Result<Fd> file = open_file(path, O_WRONLY | O_CREAT, 0644); !file)
      log::error("{}", file.error().text());
  }
  if (!trial_ && !ending_) parts_.manager.show_status(parts_.succession.finish({}));
}

void Overseer::keep_way_back() {
  const Result<> kept = parts_.succession.keep_way_back(parts_.installation, parts_.config);
  if (!kept)
    log::warning("a failed restart could not come back to these settings: {}", kept.error().text());
}

void Overseer::handle_signal() {
  signalfd_siginfo signal{};
  if (::read(parts_.signals, &signal, sizeof(signal)) != sizeof(signal)) return;
  if (signal.ssi_signo == SIGHUP) return reload();
  const bool stops = signal.ssi_signo == SIGQUIT || parts_.supervision.role != Role::service;
  begin_ending(stops ? Ending::stop : Ending::leave);
}

void Overseer::reload() {
  if (!parts_.supervision.reload) return;
  const Result<protocol::Settings> reloaded = parts_.supervision.reload(parts_.config);
  if (!reloaded) {
    log::error("{}; the old settings stay in force", reloaded.error().text());
    return;
  }
  const log::Level level = reloaded->log_level.value_or(log::Level::info);
  parts_.config.settings.log_level = level;
  parts_.config.settings.policy = reloaded->policy;
  log::set_level(level);
  keep_way_back();
  tell_broker(control::Reload{level, reloaded->policy});
}

// Does not wait: the request stays queued on the control socket until a broker takes it.
void Overseer::tell_broker(const control::Request::Body& request) const {
  const Result<> sent = parts_.directory.connect().and_then(
      [&](const Channel& broker) { return broker.send(control::Request{.body = request}); });
  if (!sent) log::error("cannot reach the broker: {}", sent.error().text());
}

bool Overseer::is_changing() const {
  return ending_ || parts_.succession.requester() || parts_.takeover.has_predecessor();
}

void Overseer::meet_newcomer() {
  if (parts_.takeover.accept_newcomer(is_changing())) begin_ending(Ending::restart);
}

void Overseer::begin_restart(const SharedFd& requester) {
  if (is_changing()) {
    return answer_restart(requester, fail(EBUSY, "the broker is restarting or ending already"));
  }
  Result<Inquiry> trial = Succession::start_trial(parts_.installation);
  if (!trial) return answer_restart(requester, Succession::refusal(trial.error()));
  parts_.succession.requester() = requester;
  trial_.emplace(std::move(*trial));
  deadline_ = Clock::now() + kTrialPatience;
}

void Overseer::end_trial() {
  const Result<> verdict = Succession::judge_trial(*trial_, parts_.installation);
  trial_.reset();
  if (verdict) return begin_ending(Ending::restart);
  parts_.succession.finish(Succession::refusal(verdict.error()));
}

// A broker that is up ends by itself. Whatever one leaves undone is found by its successor, or by
// the process that winds up.
void Overseer::begin_ending(Ending ending) {
  if (ending_ == Ending::stop || ending_ == ending) return;
  if (ending == Ending::leave && parts_.takeover.has_newcomer()) return;
  ending_ = ending;
  deadline_ = Clock::now() + kEndPatience;
  trial_.reset();
  if (ending == Ending::restart) {
    if (!parts_.takeover.has_newcomer()) log::info("restarting as {}", parts_.installation.path);
  } else {
    parts_.succession.finish(fail(ECANCELED, "the broker was told to end meanwhile"));
  }
  const supervision::End end{
      .detaches = ending == Ending::stop,
      .successor_follows = ending == Ending::restart || parts_.manager.is_present()};
  if (!broker_.is_up() || !announcements_.send<supervision::Announcement>(end))
    (void)broker_.process().send_signal(SIGKILL);
}

void Overseer::reap_previous_dataplane() {
  previous_.process.kill_and_reap();
  previous_ = {};
  previous_deadline_.reset();
  parts_.roster.set(state::Roster::previous_dataplane, 0);
}

void Overseer::end_previous_dataplane() {
  if (!previous_.process) return;
  ::shutdown(previous_.channel->get(), SHUT_WR);
  // What it has in hand is sent by the time that it hangs up.
  pollfd hang_up{.fd = previous_.channel->get()};
  ::poll(&hang_up, 1, kLastBurstPatience.count());
  reap_previous_dataplane();
}

}  // namespace xb::supervisor
