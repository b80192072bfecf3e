#include "supervisor/supervisor.hpp"

#include <poll.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/resource.h>
#include <sys/signalfd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <map>

#include "base/log.hpp"
#include "base/scope_guard.hpp"
#include "bpffs/server.hpp"
#include "protocol/control.hpp"
#include "protocol/supervision.hpp"
#include "supervisor/child.hpp"
#include "supervisor/directory.hpp"
#include "supervisor/tcp.hpp"

namespace xb::supervisor {
namespace {

using supervision::Phase;
using Clock = Child::Clock;

constexpr std::chrono::seconds kStopPatience{20};

class Supervisor {
 public:
  Supervisor(const Supervision& supervision, const Directory& directory,
             supervision::Welcome welcome, bpffs::Server& bpffs, std::string dataplane_path)
      : supervision_(supervision),

        directory_(directory),
        welcome_(std::move(welcome)),
        bpffs_(bpffs),
        dataplane_("dataplane", {.path = std::move(dataplane_path)}),
        broker_("broker", own_executable({kBrokerSubcommand})) {}

  Result<> run(int signals) {
    while (!stopped_) {
      if (Clock::now() >= stop_deadline_) {
        return fail(ETIMEDOUT, "the broker did not stop within {} s, and is killed",
                    kStopPatience.count());
      }
      if (Clock::now() >= broker_.due()) TRY(start(broker_, &Supervisor::welcome_broker));
      if (Clock::now() >= dataplane_.due()) TRY(start(dataplane_, &Supervisor::welcome_dataplane));
      TRY(handle_events(signals));
    }
    return {};
  }

 private:
  [[nodiscard]] bool is_stopping() const { return stop_deadline_ != Clock::time_point::max(); }

  Result<> start(Child& child, Result<> (Supervisor::*welcome)()) {
    Result<> started = child.start();
    if (!started) {
      if (!has_served_) return started;
      log::error("cannot restart the {}: {}", child.name(), started.error().text());
      return {};
    }
    started = (this->*welcome)().and_then([this] { return introduce(); });
    if (!started && started.error().code != EPIPE) {
      log::error("cannot set up the {}: {}", child.name(), started.error().text());
      (void)child.process().send_signal(SIGKILL);
    }
    return {};
  }

  Result<> welcome_broker() {
    auto [ours, theirs] = TRY(Channel::create_pair());
    announcements_ = std::move(ours);
    supervision::Welcome welcome = welcome_;
    welcome.bpffs = share(TRY(bpffs_.connect()).release());
    welcome.dataplanes = share(theirs.release());
    welcome.record_count = records_.size();
    TRY(broker_.channel().send(welcome));
    for (const auto& [key, record] : records_) TRY(broker_.channel().send(record));
    return {};
  }

  Result<> welcome_dataplane() { return dataplane_.channel().send(settings_); }

  // Gives both a new channel to the other. If one has just died, its successor gets another.
  Result<> introduce() {
    if (!broker_.process() || !dataplane_.process()) return {};
    auto [brokers, dataplanes] = TRY(Channel::create_pair());
    TRY(dataplane_.channel().send(
        protocol::PeerStarted{broker_.process().pid(), share(dataplanes.release())}));
    return announcements_.send(
        protocol::PeerStarted{dataplane_.process().pid(), share(brokers.release())});
  }

  Result<> handle_events(int signals) {
    std::array events{
        pollfd{.fd = broker_.process() ? broker_.channel().fd() : -1, .events = POLLIN},
        pollfd{.fd = broker_.process().fd(), .events = POLLIN},
        pollfd{.fd = dataplane_.process().fd(), .events = POLLIN},
        pollfd{.fd = signals, .events = POLLIN},
        pollfd{.fd = is_stopping() ? -1 : supervision_.lifeline}};
    TRY(checked(TEMP_FAILURE_RETRY(::poll(events.data(), events.size(), timeout_ms())), "poll"));
    const auto& [message, broker_end, dataplane_end, signal, hang_up] = events;

    if (broker_end.revents != 0 || (message.revents & POLLHUP) != 0) {
      TRY(bury_broker());
    } else if (message.revents != 0) {
      take_broker_message();
    }
    if (dataplane_end.revents != 0) TRY(bury_dataplane());
    if (signal.revents != 0) handle_signal(signals);
    if (hang_up.revents != 0) begin_stop();
    return {};
  }

  [[nodiscard]] int timeout_ms() const {
    const auto next = std::min({broker_.due(), dataplane_.due(), stop_deadline_});
    if (next == Clock::time_point::max()) return -1;
    const auto wait = std::max(next - Clock::now(), Clock::duration::zero());
    return static_cast<int>(std::chrono::ceil<std::chrono::milliseconds>(wait).count());
  }

  Result<> bury_broker() {
    (void)broker_.process().send_signal(SIGKILL);  // In case only its channel has ended.
    const Exit exit = TRY(broker_.reap());
    // It may have acknowledged what its last messages keep.
    while (take_broker_message()) {
    }
    announcements_ = {};
    return report_end(broker_, exit, !has_served_ && exit.signal != SIGKILL);
  }

  Result<> bury_dataplane() {
    const Exit exit = TRY(dataplane_.reap());
    return report_end(dataplane_, exit,
                      !has_forwarded_ && exit.status == protocol::kExitBadSettings);
  }

  Result<> report_end(const Child& child, const Exit& exit, bool is_hopeless) const {
    if (is_hopeless) return fail(ECHILD, "the {} {} while starting", child.name(), exit.text());
    if (!stopped_) log::warning("the {} {}; restarting it", child.name(), exit.text());
    return {};
  }

  // Returns whether there was one.
  bool take_broker_message() {
    auto message = broker_.channel().receive<supervision::BrokerMessage>(0);
    if (message) {
      std::visit([this](auto& content) { handle(content); }, *message);
      return true;
    }
    const int code = message.error().code;
    if (code == EPIPE || code == ETIMEDOUT) return false;
    log::error("a record will not survive the broker: {}", message.error().text());
    return code == EMFILE || code == EPROTO;
  }

  void handle(supervision::Record& record) {
    std::string key = record.key;
    records_.insert_or_assign(std::move(key), std::move(record));
  }
  void handle(const supervision::Forget& forget) { records_.erase(forget.key); }

  void handle(Phase phase) {
    switch (phase) {
      case Phase::serving:
        if (!std::exchange(has_served_, true)) supervision_.on_serving();
        if (is_stopping()) tell_broker(control::Stop{});
        break;
      case Phase::forwarding:
        if (!std::exchange(has_forwarded_, true)) supervision_.on_forwarding();
        break;
      case Phase::stopped:
        stopped_ = true;
        break;
    }
  }

  void handle_signal(int signals) {
    signalfd_siginfo signal{};
    if (::read(signals, &signal, sizeof(signal)) != sizeof(signal)) return;
    if (signal.ssi_signo != SIGHUP) {
      begin_stop();
    } else if (supervision_.reload) {
      reload();
    }
  }

  void reload() {
    const Result<protocol::Settings> settings = supervision_.reload();
    if (!settings) {
      log::error("{}; the old settings stay in force", settings.error().text());
      return;
    }
    settings_.log_level = settings->log_level.value_or(log::Level::info);
    settings_.policy = settings->policy;
    log::set_level(*settings_.log_level);
    tell_broker(control::Reload{*settings_.log_level, settings_.policy});
  }

  // Only a broker can restore the interfaces. If it dies first, the next one is asked.
  void begin_stop() {
    if (is_stopping()) return;
    stop_deadline_ = Clock::now() + kStopPatience;
    tell_broker(control::Stop{});
  }

  // Does not wait: the request stays queued on the control socket until a broker takes it.
  void tell_broker(const control::Request::Body& request) const {
    const Result<> sent = directory_.connect().and_then(
        [&](const Channel& broker) { return broker.send(control::Request{.body = request}); });
    if (!sent) log::error("cannot reach the broker: {}", sent.error().text());
  }

  const Supervision& supervision_;

  const Directory& directory_;
  supervision::Welcome welcome_;  // What every broker gets alike.
  protocol::Settings& settings_ = welcome_.settings;
  bpffs::Server& bpffs_;
  std::map<std::string, supervision::Record> records_;
  Channel announcements_;
  Child dataplane_;
  Child broker_;
  Clock::time_point stop_deadline_ = Clock::time_point::max();
  bool has_served_ = false;
  bool has_forwarded_ = false;
  bool stopped_ = false;
};

// Our mount stays invisible to the host and vanishes with us, however we end. The host's unmounts
// still reach us, so we keep none of its file systems or network namespaces alive.
Result<> enter_own_mount_namespace() {
  TRY(checked(::unshare(CLONE_NEWNS), "create a mount namespace"));
  TRY(checked(::mount(nullptr, "/", nullptr, MS_REC | MS_SLAVE, nullptr), "make / a slave mount"));
  return {};
}

// Every object costs the supervisor and its children an fd.
void raise_fd_limit() {
  rlimit limit{};
  if (::getrlimit(RLIMIT_NOFILE, &limit) != 0) return;
  limit.rlim_cur = limit.rlim_max;
  ::setrlimit(RLIMIT_NOFILE, &limit);
}

Result<Fd> take_over_signals() {
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGCHLD, SIG_DFL);  // If it were ignored, no child could be waited for.
  sigset_t signals;
  ::sigemptyset(&signals);
  for (const int signal : {SIGTERM, SIGINT, SIGHUP}) ::sigaddset(&signals, signal);
  ::sigprocmask(SIG_SETMASK, &signals, nullptr);
  return owned(::signalfd(-1, &signals, SFD_CLOEXEC), "signalfd");
}

}  // namespace

Result<> supervise(const Supervision& supervision) {
  const Fd signals = TRY(take_over_signals());
  raise_fd_limit();
  TRY(enter_own_mount_namespace());
  Directory directory = TRY(Directory::create(supervision.settings.directory));
  supervision::Welcome welcome{supervision.settings, share(TRY(directory.claim()))};
  const ScopeGuard vacate([&] { directory.vacate(); });
  const auto bpffs = TRY(bpffs::Server::start(directory.mount_point()));
  welcome.oci_socket = share(TRY(directory.listen_for_oci()));
  if (!supervision.metrics_address.empty()) {
    welcome.metrics_socket = share(TRY(listen_on_tcp(supervision.metrics_address)));
  }
  Supervisor supervisor(supervision, directory, std::move(welcome), *bpffs,
                        TRY(sibling_executable("xdp-broker-dataplane")));
  return supervisor.run(signals.get());
}

}  // namespace xb::supervisor
