#pragma once

#include "broker/broker.hpp"
#include "broker/client/client.hpp"

namespace xb::broker {

class Map;

// Carries records from programs to their readers: ring buffers, perf buffers and trace_printk.
class Streams {
 public:
  explicit Streams(Broker& broker);

  // Maps are restored by then.
  Result<> restore();
  // Gives a dataplane, new or not, the doorbell and the trace buffer.
  void resync();

  // Stores one of the client's perf events in a perf event array, or takes it out.
  Result<> set_perf_event(Map& map, u32 index, const Client& client, int event_fd);
  Result<> clear_perf_event(Map& map, u32 index);
};

}  // namespace xb::broker
