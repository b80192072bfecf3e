#include "shim/relay.hpp"

#include <sys/prctl.h>
#include <sys/wait.h>

#include <cstdlib>
#include "base/procfs.hpp"
#include "base/scope_guard.hpp"
#include "shim/group_witness.hpp"

namespace xb::shim {
namespace {

sigset_t every_signal() {
  sigset_t signals;
  ::sigfillset(&signals);
  return signals;
}

// A pipe's reader sees its end only when we have closed our copy too. Ours are all close-on-exec.
void close_inherited_fds() {
  for (const int fd : numbered_entries("/proc/self/fd").value_or(std::vector<int>())) {
    if (::fcntl(fd, F_GETFD) == 0) ::close(fd);
  }
}

// Lets the signal's default action happen to this process.
void suffer(int signal) {
  sigset_t just_it;
  ::sigemptyset(&just_it);
  ::sigaddset(&just_it, signal);
  std::signal(signal, SIG_DFL);
  ::raise(signal);
  ::sigprocmask(SIG_UNBLOCK, &just_it, nullptr);
  ::sigprocmask(SIG_BLOCK, &just_it, nullptr);
}

}  // namespace

Relay::Relay() {
  const sigset_t signals = every_signal();
  ::sigprocmask(SIG_SETMASK, &signals, &original_mask_);
  const struct sigaction by_default = {};
  ::sigaction(SIGCHLD, &by_default, &original_child_action_);
}

Result<pid_t> Relay::fork_child() {
  const pid_t parent = ::getpid();
  const pid_t child = TRY(checked(::fork(), "fork"));
  if (child != 0) {
    close_inherited_fds();
    return child;
  }
  end_with_parent();
  if (::getppid() != parent) ::raise(SIGKILL);
  ::sigaction(SIGCHLD, &original_child_action_, nullptr);
  ::sigprocmask(SIG_SETMASK, &original_mask_, nullptr);
  return child;
}

Result<Exit> Relay::relay_until_exit(pid_t child) {
  // Started after the child, so that what the witness gets, the child gets too.
  GroupWitness witness = TRY(GroupWitness::start());
  const ScopeGuard end_witness([&] { witness.stop(); });
  const sigset_t signals = every_signal();
  for (;;) {
    siginfo_t signal{};
    TRY(checked(TEMP_FAILURE_RETRY(::sigwaitinfo(&signals, &signal)), "sigwaitinfo"));
    if (signal.si_signo != SIGCHLD) {
      const bool child_got_it_too =
          witness.has_got(signal.si_signo) && ::getpgid(child) == ::getpgrp();
      if (!child_got_it_too) ::kill(child, signal.si_signo);
      continue;
    }
    int status = 0;
    if (TRY(checked(::waitpid(child, &status, WNOHANG | WUNTRACED), "waitpid")) == 0) continue;
    if (WIFEXITED(status)) return Exit{.status = WEXITSTATUS(status)};
    if (WIFSIGNALED(status)) return Exit{.signal = WTERMSIG(status)};
    // Job control: the shell waits for us to stop. Whoever sends SIGSTOP continues the child alone.
    if (WSTOPSIG(status) != SIGSTOP) suffer(WSTOPSIG(status));
  }
}

void Relay::end_like(const Exit& exit) {
  if (exit.signal == 0) ::_exit(exit.status);
  ::prctl(PR_SET_DUMPABLE, 0);  // Our core would overwrite the child's.
  suffer(exit.signal);
  ::_exit(128 + exit.signal);  // The first process of a pid namespace ignores its own signals.
}

}  // namespace xb::shim
