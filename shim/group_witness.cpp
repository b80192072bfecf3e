#include "shim/group_witness.hpp"

#include <sys/prctl.h>
#include <sys/wait.h>

#include <csignal>

namespace xb::shim {
namespace {

bool take_if_pending(int signal) {
  sigset_t just_it;
  ::sigemptyset(&just_it);
  ::sigaddset(&just_it, signal);
  const timespec at_once{};
  return ::sigtimedwait(&just_it, nullptr, &at_once) == signal;
}

[[noreturn]] void answer_questions(Fd socket) {
  ::prctl(PR_SET_NAME, "group-witness");
  end_with_parent();
  // It must keep no pipe of the command's open, nor the broker's lifeline.
  ::dup2(socket.release(), STDIN_FILENO);
  ::close_range(STDIN_FILENO + 1, ~0U, 0);
  const Channel parent{Fd(STDIN_FILENO)};
  while (const Result<int> signal = parent.receive<int>())
    (void)parent.send(take_if_pending(*signal));
  ::_exit(0);
}

}  // namespace

Result<GroupWitness> GroupWitness::start() {
  auto [ours, theirs] = TRY(Channel::create_pair());
  const pid_t pid = TRY(checked(::fork(), "fork"));
  if (pid == 0) answer_questions(theirs.release());
  GroupWitness witness;
  witness.questions_ = std::move(ours);
  witness.process_ = TRY(Process::open(pid));
  return witness;
}

bool GroupWitness::ask(int signal) const {
  return questions_.send(signal) && questions_.receive<bool>().value_or(false);
}

bool GroupWitness::has_got(int signal) const {
  // After a SIGSTOP to the group, a SIGCONT may have reached us alone.
  siginfo_t stopped{};
  ::waitid(P_PID, process_.pid(), &stopped, WSTOPPED | WNOHANG);
  if (stopped.si_pid != 0) {
    (void)process_.send_signal(SIGCONT);
    (void)ask(SIGCONT);
  }
  return ask(signal);
}

}  // namespace xb::shim
