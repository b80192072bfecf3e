#include "cli/background.hpp"

#include <sched.h>

#include <sys/stat.h>
#include <sys/wait.h>

#include <cstdlib>

#include "base/files.hpp"
#include "base/log.hpp"
#include "supervisor/supervisor.hpp"

namespace xb::cli {
namespace {

using supervisor::Directory;

// Where a background supervisor says whether it serves.
constexpr int kReportFd = 3;
constexpr int kStartPatienceMs = 60'000;

Result<Process> spawn_supervisor(const Directory& directory, const Channel& report,
                                 std::vector<std::string> arguments) {
  const Fd nothing = TRY(open_file("/dev/null", O_RDONLY));
  const Fd log = TRY(open_file(directory.log_path(), O_WRONLY | O_CREAT | O_APPEND, 0600));
  Command command = own_executable(std::move(arguments));
  command.fds = {{nothing.get(), STDIN_FILENO},
                 {log.get(), STDOUT_FILENO},
                 {log.get(), STDERR_FILENO},
                 {report.fd(), kReportFd}};
  return spawn(command);
}

Result<> await_report(const Channel& report, const std::string& log_path) {
  const Result<Done> outcome = report.await(kStartPatienceMs);
  if (outcome) return {};
  const Error& error = outcome.error();
  return fail(error.code, "cannot start a broker: {}; see {}",
              error.code == EPIPE ? "its supervisor died" : error.text(), log_path);
}

// A shared broker serves others than the caller, who may have been pinned to one CPU.
void use_every_cpu() {
  cpu_set_t cpus;
  std::memset(&cpus, 0xff, sizeof(cpus));
  ::sched_setaffinity(0, sizeof(cpus), &cpus);
}

}  // namespace

Result<> serve_in_background(bool is_private) {
  supervisor::Supervision supervision{
      .role = is_private ? supervisor::Role::private_to_run : supervisor::Role::shared_by_runs,
      .config = supervisor::Config{.settings = {.directory = Directory::configured_path()}}};
  Channel report;
  if (!supervisor::is_restarting()) {
    TRY(checked(::fcntl(kReportFd, F_SETFD, FD_CLOEXEC), "only `run` starts this; use `serve`"));
    report = Channel(Fd(kReportFd));
    if (is_private) supervision.lifeline = share(TRY(duplicate(kReportFd)));
    ::setsid();
    ::umask(022);
    TRY(checked(::chdir("/"), "chdir"));
    if (!is_private) use_every_cpu();
  }
  log::start("supervisor");
  supervision.on_serving = [&] { (void)report.answer(Result<>()); };

  Result<> outcome = cli::supervise(std::move(supervision));
  if (!outcome) (void)report.answer(outcome);
  if (!outcome && outcome.error().code == EADDRINUSE) return {};
  return outcome;
}

Result<> start_shared_broker(const Directory& directory) {
  auto [ours, theirs] = TRY(Channel::create_pair());
  // A process in between ends at once, so that the command does not find a child it never had.
  const pid_t between = TRY(checked(::fork(), "cannot start a broker"));
  if (between == 0) {
    const Result<Process> started = spawn_supervisor(directory, theirs, {kBackgroundSubcommand});
    if (!started) (void)theirs.answer<void>(fail(started.error()));
    ::_exit(0);
  }
  theirs = {};
  TEMP_FAILURE_RETRY(::waitpid(between, nullptr, 0));
  return await_report(ours, directory.log_path());
}

Result<PrivateBroker> PrivateBroker::start() {
  const Directory parent = TRY(Directory::create(Directory::configured_path()));
  std::string path = parent.path() + "/private-XXXXXX";
  if (::mkdtemp(path.data()) == nullptr) return fail_errno("cannot write to {}", parent.path());
  const Directory directory = TRY(Directory::open(path));
  // The directory goes with the broker, and its log must not.
  const std::string log_path = parent.path() + "/private.log";
  TRY(checked(::symlink(log_path.c_str(), directory.log_path().c_str()), log_path.c_str()));
  ::setenv(Directory::kVariable, path.c_str(), 1);

  PrivateBroker broker;
  auto [ours, theirs] = TRY(Channel::create_pair());
  broker.supervisor_ =
      TRY(spawn_supervisor(directory, theirs, {kBackgroundSubcommand, kPrivateFlag}));
  broker.lifeline_ = std::move(ours);
  theirs = {};
  TRY(await_report(broker.lifeline_, log_path));
  return broker;
}

void PrivateBroker::stop() {
  lifeline_ = {};
  (void)supervisor_.reap();  // It has logged any failure.
}

}  // namespace xb::cli
