#include "supervisor/supervisor.hpp"

#include <sched.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <algorithm>
#include <csignal>
#include "base/process/threads.hpp"
#include "base/procfs.hpp"
#include "supervisor/overseer.hpp"
#include "supervisor/tcp.hpp"
#include "supervisor/wind_up.hpp"

namespace xb::supervisor {
namespace {

using Detach = supervision::WindUp::Detach;

// The FUSE mount stays invisible to the host and vanishes with us, however we end. The host's
// unmounts still reach us, so we keep none of its file systems or network namespaces alive.
Result<> enter_own_mount_namespace() {
  TRY(checked(::unshare(CLONE_NEWNS), "create a mount namespace"));
  TRY(checked(::mount(nullptr, "/", nullptr, MS_REC | MS_SLAVE, nullptr), "make / a slave mount"));
  return {};
}

// Every object costs the broker an fd.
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
  for (const int signal : {SIGTERM, SIGINT, SIGQUIT, SIGHUP}) ::sigaddset(&signals, signal);
  ::sigprocmask(SIG_SETMASK, &signals, nullptr);
  return owned(::signalfd(-1, &signals, SFD_CLOEXEC), "signalfd");
}

// One supervisor, from what it inherits to what it leaves behind.
class Supervisor {
 public:
  Supervisor(const Supervision& supervision, Directory directory)
      : supervision_(supervision), directory_(std::move(directory)) {}

  Result<> run(int signals) {
    if (is_first_) ::unlink(supervision_.ready_file.c_str());
    if (is_first_ && supervision_.takes_over && directory_.owner()) {
      TRY(state_.check_version());
      TRY(TRY(Installation::find()).check());
      TRY(takeover_.relieve_predecessor());
      is_first_ = false;
    } else if (is_first_) {
      succession_.lock() = share(TRY(directory_.lock()));
      succession_.lifeline() = supervision_.lifeline;
      holder_.inherit(manager_.take_stored_fds());
      if (const auto failure = succession_.take_kept_failure())
        log::error("{}", succession_.fall_back(*failure).value().text());
    } else {
      TRY(succession_.inherit());
    }
    Result<Ending> ending = serve(signals);
    const bool has_served = ending.has_value();
    if (ending == Ending::stop) takeover_.dismiss_predecessor();
    if (takeover_.has_predecessor())
      return takeover_.give_back(ending ? Error{ECANCELED, "it was told to end"} : ending.error());
    if (ending == Ending::restart && takeover_.has_newcomer()) {
      const Result<> yielded = takeover_.yield(installation_, config_);
      if (yielded) return retire(signals);
      ending = fail(yielded.error());
    }
    if (ending == Ending::restart) ending = succession_.hand_over(installation_, config_);
    if (!ending && succession_.can_fall_back()) {
      if (is_first_ && !has_served) {
        (void)succession_.keep_failure(ending.error());
      } else {
        ending = succession_.fall_back(ending.error());
      }
    }
    if (!ending) succession_.finish(fail(ending.error()));
    end(ending);
    if (supervision_.role == Role::private_to_run) directory_.remove();
    return ending ? Result<>() : fail(state_.explain(ending.error()));
  }

 private:
  Result<Ending> serve(int signals) {
    if (succession_.has_fallen_back()) {
      std::tie(installation_, config_) = TRY(succession_.former_self());
    } else {
      config_ = TRY(Result<Config>(supervision_.config));
      installation_ = TRY(Installation::find());
    }
    if (config_.settings.log_level) log::set_level(*config_.settings.log_level);
    RosterFile roster = TRY(open_state());
    const supervision::Welcome sockets = TRY(open_sockets());
    if (supervision_.takes_over) TRY(takeover_.listen());
    const auto bpffs = TRY(bpffs::Server::start(
        directory_.mount_point(),
        TRY(bpffs::SavedState::open(state_.paths().pins, holder_,
                                    holder_.all(bpffs::SavedState::kFdPrefix)))));
    return Overseer({supervision_, directory_, installation_, config_, manager_, holder_,
                     succession_, takeover_, roster, *bpffs, sockets, signals, is_first_})
        .run();
  }

  Result<RosterFile> open_state() {
    // Nobody could take over a private broker's state, so it goes with our mount namespace.
    if (supervision_.role == Role::private_to_run) TRY(enter_own_mount_namespace());
    const bool existed = state_.is_whole();
    TRY(state_.check_version());
    TRY(state_.create());
    RosterFile roster = TRY(RosterFile::open(state_.paths().roster));

    state_was_unused_ = roster.is_unused();
    if (state_was_unused_ && is_first_) holder_.release_all();
    // One that can hand over shares its directory's mounts with the node.
    if (!existed && supervision_.role == Role::service && !supervision_.takes_over &&
        is_alone_in_mount_namespace(::getpid())) {
      log::warning(
          "no other process is in our mount namespace, so state and attachments would not survive "
          "a kill of all of ours; see docs/state.md");
    }
    roster.set(state::Roster::broker, 0);
    roster.set(state::Roster::dataplane, 0);
    if (!succession_.previous_dataplane.process) roster.set(state::Roster::previous_dataplane, 0);
    if (supervision_.role != Role::private_to_run) TRY(enter_own_mount_namespace());
    return roster;
  }

  Result<supervision::Welcome> open_sockets() {
    const auto held_or_new = [this](const char* name, const auto& open) -> Result<SharedFd> {
      if (!holder_.find(name)) TRY(holder_.hold(name, share(TRY(open()))));
      return holder_.find(name);
    };
    const std::string& address = config_.metrics_address;
    if (const SharedFd old = holder_.find("metrics"); old && !listens_on(old->get(), address)) {
      ::shutdown(old->get(), SHUT_RDWR);  // Its copies close only later.
      holder_.release("metrics");
    }
    supervision::Welcome sockets;
    sockets.control_socket =
        TRY(held_or_new("control", [this] { return directory_.listen_for_commands(); }));
    sockets.oci_socket = TRY(held_or_new("oci", [this] { return directory_.listen_for_oci(); }));
    sockets.service_socket =
        TRY(held_or_new("services", [this] { return directory_.listen_for_services(); }));
    if (!address.empty())
      sockets.metrics_socket = TRY(held_or_new("metrics", [&] { return listen_on_tcp(address); }));
    return sockets;
  }

  // A container that exited would be started again, and take everything back.
  Result<> retire(int signals) {
    log::info("another broker has taken over; waiting to be ended");
    holder_.release_all();
    ::unlink(supervision_.ready_file.c_str());
    for (signalfd_siginfo signal{.ssi_signo = SIGHUP}; signal.ssi_signo == SIGHUP;)
      TRY(checked(TEMP_FAILURE_RETRY(::read(signals, &signal, sizeof(signal))), "await a signal"));
    return {};
  }

  void end(const Result<Ending>& ending) {
    ::unlink(supervision_.ready_file.c_str());
    succession_.previous_dataplane.process.kill_and_reap();
    Detach detach = ending || state_was_unused_ ? Detach::if_empty : Detach::never;
    if (ending == Ending::stop || supervision_.role == Role::private_to_run)
      detach = Detach::always;
    // systemd holds what our successor needs.
    const bool leaves_all =
        manager_.is_present() && detach != Detach::always && (ending || !state_was_unused_);
    if ((leaves_all || !wind_up(directory_, holder_, detach)) && ending) {
      log::warning(
          "programs stay attached, and their ports {} until the next `serve`; `xdp-broker stop` "
          "detaches them",
          config_.settings.fail_open ? "pass all frames" : "drop all frames");
    }
  }

  const Supervision& supervision_;
  Directory directory_;
  const StateDirectory state_{directory_.path()};
  bool is_first_ = !Succession::is_successor();
  ServiceManager manager_{supervision_.role == Role::service};
  Holder holder_{manager_};
  Succession succession_{holder_};
  Takeover takeover_{directory_, succession_};
  Installation installation_;
  Config config_;
  bool state_was_unused_ = false;
};

}  // namespace

bool is_restarting() {
  return Succession::is_trial() || Succession::is_successor() || Succession::is_offered_way_back();
}

Result<> supervise(const Supervision& supervision) {
  const std::string path = Directory::configured_path();
  if (Succession::is_trial()) {
    TRY(Result<Config>(supervision.config));
    return Succession::pass_trial(StateDirectory(path));
  }
  ::prctl(PR_SET_NAME, "xdp-broker");  // It may have been run by its fd.
  make_threads_small();
  raise_fd_limit();

  const Fd signals = TRY(take_over_signals());
  return Supervisor(supervision, TRY(Directory::create(path))).run(signals.get());
}

Result<> prepare_state() {
  const Directory directory = TRY(Directory::create(Directory::configured_path()));
  const Fd lock = TRY(directory.lock());
  return StateDirectory(directory.path()).create();
}

Result<> discard_state() {
  const Directory directory = TRY(Directory::open(Directory::configured_path()));
  if (!StateDirectory(directory.path()).exists()) return fail(ENOENT);
  const Fd lock = TRY(directory.lock());
  raise_fd_limit();
  const ServiceManager nobody(false);
  Holder holder(nobody);
  wind_up(directory, holder, Detach::always);
  return {};
}

}  // namespace xb::supervisor
