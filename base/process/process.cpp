#include "base/process/process.hpp"

#include <poll.h>
#include <spawn.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <algorithm>
#include <climits>
#include <csignal>
#include <cstring>

#include "base/files.hpp"
#include "base/scope_guard.hpp"

namespace xb {
namespace {

constexpr int kExecutableFd = 9;

// Returns copies that must stay open until the child has started. They lie above every number that
// the child gets, so that placing one fd cannot overwrite the source of another.
Result<std::vector<Fd>> arrange_fds(const std::vector<Command::PassedFd>& fds,
                                    posix_spawn_file_actions_t& actions) {
  int first_unused = STDERR_FILENO + 1;
  for (const auto& fd : fds) first_unused = std::max(first_unused, fd.theirs + 1);
  for (int number = STDERR_FILENO + 1; number < first_unused; ++number) {
    ::posix_spawn_file_actions_addclose(&actions, number);
  }
  std::vector<Fd> copies;
  for (const auto& fd : fds) {
    copies.push_back(TRY(owned(::fcntl(fd.ours, F_DUPFD_CLOEXEC, first_unused), "dup")));
    ::posix_spawn_file_actions_adddup2(&actions, copies.back().get(), fd.theirs);
  }
  ::posix_spawn_file_actions_addclosefrom_np(&actions, first_unused);
  return copies;
}

void reset_signals(posix_spawnattr_t& attributes) {
  sigset_t signals;
  ::sigemptyset(&signals);
  ::posix_spawnattr_setsigmask(&attributes, &signals);
  ::sigfillset(&signals);
  ::posix_spawnattr_setsigdefault(&attributes, &signals);
}

std::vector<char*> arguments_of(const Command& command) {
  const std::string& name = command.name.empty() ? command.path : command.name;
  std::vector<char*> argv{const_cast<char*>(name.c_str())};
  for (const std::string& argument : command.arguments) {
    argv.push_back(const_cast<char*>(argument.c_str()));
  }
  argv.push_back(nullptr);
  return argv;
}

std::vector<char*> environment_of(const Command& command) {
  std::vector<char*> variables;
  variables.reserve(command.more_environment.size());
  for (const std::string& variable : command.more_environment) {
    variables.push_back(const_cast<char*>(variable.c_str()));
  }
  for (char** own = environ; *own != nullptr; ++own) variables.push_back(*own);
  variables.push_back(nullptr);
  return variables;
}

}  // namespace

std::string Exit::text() const {
  if (signal == 0) return fmt::format("exited with status {}", status);
  const char* name = ::sigabbrev_np(signal);
  return name != nullptr ? fmt::format("was killed by SIG{}", name)
                         : fmt::format("was killed by signal {}", signal);
}

Result<Process> Process::open(pid_t pid) {
  return Process(pid, TRY(owned(::syscall(SYS_pidfd_open, pid, 0), "pidfd_open")));
}

Result<> Process::send_signal(int signal) const {
  TRY(checked(::syscall(SYS_pidfd_send_signal, fd(), signal, nullptr, 0), "send a signal"));
  return {};
}

bool Process::await_end(int timeout_ms) const {
  pollfd ended{.fd = fd(), .events = POLLIN};
  return TEMP_FAILURE_RETRY(::poll(&ended, 1, timeout_ms)) > 0;
}

bool Process::is_stopped() const {
  siginfo_t info{};
  return ::waitid(P_PIDFD, fd(), &info, WSTOPPED | WNOHANG | WNOWAIT) == 0 && info.si_pid != 0;
}

Result<Exit> Process::reap() {
  const Process child = std::exchange(*this, {});
  siginfo_t info{};
  TRY(checked(TEMP_FAILURE_RETRY(::waitid(P_PIDFD, child.fd(), &info, WEXITED)), "waitid"));
  return info.si_code == CLD_EXITED ? Exit{.status = info.si_status}
                                    : Exit{.signal = info.si_status};
}

void Process::kill_and_reap() {
  if (!pidfd_) return;
  (void)send_signal(SIGKILL);  // It may have ended already.
  (void)await_end(-1);         // It may be another's child.
  (void)reap();
}

Result<Process> spawn(const Command& command) {
  posix_spawn_file_actions_t actions;
  posix_spawnattr_t attributes;
  ::posix_spawn_file_actions_init(&actions);
  ::posix_spawnattr_init(&attributes);
  const ScopeGuard destroy([&] {
    ::posix_spawn_file_actions_destroy(&actions);
    ::posix_spawnattr_destroy(&attributes);
  });
  std::string path = command.path;
  std::vector<Command::PassedFd> fds = command.fds;
  if (command.executable) {
    // It stays open in the child, or an interpreter could not read a script.
    fds.push_back({command.executable->get(), kExecutableFd});
    path = path_of_fd(kExecutableFd);
  }
  const std::vector<Fd> copies = TRY(arrange_fds(fds, actions));
  reset_signals(attributes);
  ::posix_spawnattr_setflags(&attributes,
                             POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF |
                                 (command.own_process_group ? POSIX_SPAWN_SETPGROUP : 0));

  pid_t pid = 0;
  errno = ::posix_spawn(&pid, path.c_str(), &actions, &attributes, arguments_of(command).data(),
                        environment_of(command).data());
  if (errno != 0) return fail_errno("cannot start {}", command.path);
  Result<Process> child = Process::open(pid);
  if (!child) {
    ::kill(pid, SIGKILL);
    ::waitpid(pid, nullptr, 0);
  }
  return child;
}

Failure execute(const Command& command) {
  const std::string path =
      command.executable ? path_of_fd(command.executable->get()) : command.path;
  ::execve(path.c_str(), arguments_of(command).data(), environment_of(command).data());
  return fail_errno("cannot start {}", command.path);
}

Command own_executable(std::vector<std::string> arguments) {
  return {
      .path = "/proc/self/exe", .arguments = std::move(arguments), .name = program_invocation_name};
}

Result<std::string> sibling_executable(const std::string& name) {
  std::string own(PATH_MAX, '\0');
  own.resize(TRY(checked(::readlink("/proc/self/exe", own.data(), own.size()), "/proc/self/exe")));
  return own.substr(0, own.rfind('/') + 1) + name;
}

void end_with_parent() { ::prctl(PR_SET_PDEATHSIG, SIGKILL); }

}  // namespace xb
