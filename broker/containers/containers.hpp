#pragma once

#include "broker/attach/attachments.hpp"
#include "broker/calls/sessions.hpp"
#include "broker/containers/kept_pins.hpp"
#include "protocol/control.hpp"

namespace xb::broker {

// Gives each container a tenant, a session and a bpffs.
struct Containers {
  const std::string& directory;  // The broker's.
  const BpffsLink& bpffs;
  Tenants& tenants;
  const Attachments& attachments;
  Sessions& sessions;
  KeptPins& pins;
  Gate& gate;

  // For xdp-broker-runtime, which has the pid `runtime`.
  Result<protocol::Admission> start(const control::StartContainer& request, pid_t runtime) const;
  Result<> enter(const control::EnterContainer& request, pid_t runtime) const;

  // Takes seccomp listeners from other runtimes, by the OCI listenerPath protocol.
  [[noreturn]] void serve_runtimes(const SharedFd& listening) const;

  // Removes what containers and runtimes have left behind.
  void collect() const;
  [[noreturn]] void collect_forever() const;
};

// The launcher's hello; see protocol/launcher.hpp.
Syscall launcher_syscall(Sessions& sessions, Gate& gate);

}  // namespace xb::broker
