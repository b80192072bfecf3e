#pragma once

#include <sys/eventfd.h>

#include "broker/peers/dataplane_link.hpp"
#include "broker/streams/perf_arrays.hpp"
#include "broker/streams/ring_buffers.hpp"
#include "broker/streams/trace_buffer.hpp"

namespace xb::broker {

// Carries records from programs to their readers: ring buffers, perf buffers and trace_printk.
class Streams {
 public:
  Streams(const Registry& registry, DataplaneLink& dataplane, RingBuffers& rings, PerfArrays& perf,
          TraceBuffer& trace)
      : registry_(registry), dataplane_(dataplane), rings_(rings), perf_(perf), trace_(trace) {}

  // Gives a dataplane, new or not, the doorbell and the trace buffer.
  void resync();
  [[noreturn]] void pump_forever();

  // Lets readers see all that programs have written so far, and programs the room that readers have
  // made. Returns whether there was anything.
  bool pump();

 private:
  const Registry& registry_;
  DataplaneLink& dataplane_;
  RingBuffers& rings_;
  PerfArrays& perf_;
  TraceBuffer& trace_;
  SharedFd doorbell_ = share(Fd(::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)));
};

}  // namespace xb::broker
