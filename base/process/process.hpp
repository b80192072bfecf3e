#pragma once

#include <sys/types.h>

#include <string>
#include <vector>

#include "base/wire.hpp"

namespace xb {

// How a process ended.
struct Exit {
  int status = 0;
  int signal = 0;  // The one that killed it, or 0.

  // "exited with status 1", "was killed by SIGKILL".
  [[nodiscard]] std::string text() const;
};

// A process, held by a pidfd so that its number cannot come to mean another. Letting go of it
// neither ends nor reaps it.
class Process {
 public:
  Process() = default;
  static Result<Process> open(pid_t pid);
  // Its pid() is 0.
  static Process of_pidfd(Fd pidfd) { return {0, std::move(pidfd)}; }

  explicit operator bool() const { return static_cast<bool>(pidfd_); }
  [[nodiscard]] pid_t pid() const { return pid_; }
  // Readable once the process has ended.
  [[nodiscard]] int fd() const { return pidfd_.get(); }

  Result<> send_signal(int signal) const;
  // Whether it has ended, or does within that time.
  [[nodiscard]] bool await_end(int timeout_ms) const;
  // For a child: whether a signal has stopped it.
  [[nodiscard]] bool is_stopped() const;

  // For a child: waits until it has ended, and leaves this object empty.
  Result<Exit> reap();
  // The same after a SIGKILL. Does nothing to an empty object.
  void kill_and_reap();

 private:
  Process(pid_t pid, Fd pidfd) : pid_(pid), pidfd_(std::move(pidfd)) {}

  pid_t pid_ = 0;
  Fd pidfd_;
};

struct Command {
  struct PassedFd {
    int ours;
    int theirs;
  };

  std::string path;
  std::vector<std::string> arguments;  // Without argv[0].
  // The child gets these and our stdio, unless they replace it, and no other fd.
  std::vector<PassedFd> fds;
  std::string name;                // argv[0], if not `path`.
  bool own_process_group = false;  // Out of reach of the terminal's signals.
  // An open file to run in place of `path`, which may have been replaced or removed.
  SharedFd executable;
  std::vector<std::string> more_environment;  // Each NAME=VALUE.
};

// Starts a child with no signal blocked or ignored. Safe from any thread.
Result<Process> spawn(const Command& command);

// A command that runs this very executable, even if an upgrade has replaced its file.
Command own_executable(std::vector<std::string> arguments);

// The path of an executable in the same directory as this process's own.
Result<std::string> sibling_executable(const std::string& name);

// Becomes the command, with the fds that lack FD_CLOEXEC. Returns only on failure.
Failure execute(const Command& command);

// Has the kernel kill this process when the thread that started it ends. If that has happened
// already nothing does, so also watch a channel to the parent.
void end_with_parent();

}  // namespace xb
