#pragma once

#include "broker/client/call.hpp"
#include "broker/common/turns.hpp"
#include "protocol/trap_window.hpp"

namespace xb::broker {

// Gives sockets the fd numbers at which the seccomp filter sees their calls.
class FdWindows {
 public:
  explicit FdWindows(WindowUse use) : use_(use) {}

  // Nothing if no number of at least `lowest` can be had in a window.
  Result<std::optional<int>> place(Call& call, int socket, bool close_on_exec, u32 lowest = 0);
  [[nodiscard]] bool holds(const Client& client, u32 number) const;

 private:
  WindowUse use_;
  Turns<> numbering_;  // By process: two of its threads must not pick the same number.
};

}  // namespace xb::broker
