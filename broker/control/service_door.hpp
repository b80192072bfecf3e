#pragma once

#include "broker/calls/sessions.hpp"
#include "broker/peers/bpffs_link.hpp"

namespace xb::broker {

// Lets in `run` without CAP_SYS_ADMIN, as a unit with User= has it. Anyone can connect here, so a
// single thread serves it, and all that a caller can get is a session.
struct ServiceDoor {
  const BpffsLink& bpffs;
  Sessions& sessions;
  Gate& gate;

  [[noreturn]] void serve(const SharedFd& listening) const;
};

}  // namespace xb::broker
