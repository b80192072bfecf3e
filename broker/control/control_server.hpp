#pragma once

#include "broker/code/compiler.hpp"
#include "broker/streams/trace_buffer.hpp"
#include "broker/watch/capture.hpp"
#include "broker/watch/status.hpp"

namespace xb::broker {

// Answers the xdp-broker command.
struct ControlServer {
  const BpffsLink& bpffs;
  Compiler& compiler;
  TraceBuffer& trace;
  Sessions& sessions;
  Captures& captures;
  const Status& status;

  Event<const control::Reload&> reloading;
  Event<> stopping;  // The listeners restore the interfaces.
  Event<> stopped;   // The command has its answer.

  [[noreturn]] void serve(const SharedFd& listening) const;
};

}  // namespace xb::broker
