#pragma once

#include "broker/calls/sessions.hpp"
#include "broker/peers/bpffs_link.hpp"

namespace xb::broker {

// Gives each container a session, and a bpffs of its own.
struct Containers {
  const BpffsLink& bpffs;
  Sessions& sessions;
  Gate& gate;

  // Takes seccomp listeners from runtimes, by the OCI listenerPath protocol.
  [[noreturn]] void serve_runtimes(const SharedFd& listening) const;
};

// The launcher's hello; see protocol/launcher.hpp.
Syscall launcher_syscall(Sessions& sessions, Gate& gate);

}  // namespace xb::broker
