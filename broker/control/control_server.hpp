#pragma once

#include "broker/code/compiler.hpp"
#include "broker/containers/containers.hpp"
#include "broker/peers/supervisor_link.hpp"
#include "broker/streams/trace_buffer.hpp"
#include "broker/watch/capture.hpp"
#include "broker/watch/status.hpp"

namespace xb::broker {

// Answers the xdp-broker command.
struct ControlServer {
  const SupervisorLink& supervisor;
  const BpffsLink& bpffs;
  Compiler& compiler;
  TraceBuffer& trace;
  Sessions& sessions;
  const Containers& containers;
  Captures& captures;
  const Status& status;

  Event<const control::Reload&> reloading;

  // Takes a connection, if one comes within that time.
  void serve_one(const SharedFd& listening, int timeout_ms) const;
};

}  // namespace xb::broker
