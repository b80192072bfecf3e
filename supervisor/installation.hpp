#pragma once

#include "base/process/process.hpp"

namespace xb::supervisor {

// The executables of one build, held open, so that an upgrade on disk mixes no other into it.
struct Installation {
  // This process's own, and those beside it.
  static Result<Installation> find();

  // Fails unless the others are of our build.
  [[nodiscard]] Result<> check() const;

  std::string path;  // The command, as it was named. `restart` runs whatever is there then.
  SharedFd supervisor;
  SharedFd dataplane;
  SharedFd compiler;  // May be null.
};

// A command whose output we collect.
class Inquiry {
 public:
  static Result<Inquiry> start(Command command);
  Inquiry(Inquiry&& other) noexcept
      : process_(std::exchange(other.process_, {})), output_(std::move(other.output_)) {}
  ~Inquiry() { (void)finish(); }

  [[nodiscard]] const Process& process() const { return process_; }
  // Kills it if it still runs. Gives its output, which on failure is part of the error.
  Result<std::string> finish();

 private:
  Inquiry(Process process, Fd output) : process_(std::move(process)), output_(std::move(output)) {}

  Process process_;
  Fd output_;
};

}  // namespace xb::supervisor
