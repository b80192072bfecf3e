#pragma once

#include <sys/types.h>

#include <csignal>

#include "base/process/process.hpp"

namespace xb::shim {

// Stands in for a child, where we must outlive it and so cannot become it: the signals that we get
// go to the child, and we end as it did.
class Relay {
 public:
  // From now on signals are held for the child.
  Relay();

  // Returns 0 in the child, which has the signal state that we began with, and dies if we do.
  Result<pid_t> fork_child();
  static Result<Exit> relay_until_exit(pid_t child);
  [[noreturn]] static void end_like(const Exit& exit);

 private:
  sigset_t original_mask_{};
  struct sigaction original_child_action_ = {};
};

}  // namespace xb::shim
