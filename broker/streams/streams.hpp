#pragma once

#include "broker/broker.hpp"
#include "broker/client/client.hpp"

namespace xb::broker {

class Map;

// Carries records from programs to their readers: ring buffers, perf buffers and trace_printk.
// A lock may be held across any call.
class Streams {
 public:
  explicit Streams(Broker& broker);
  ~Streams();

  // After the maps are restored, and before the handles. The first broker must call it too.
  Result<> restore();
  // Gives a dataplane, new or not, the doorbell and the trace buffer.
  void resync();

  // Returns once readers can see all that programs have written so far, and programs the room that
  // readers have made. A test run calls it before and after.
  void flush();

  // For Handles: a ring buffer has readers from its first open file until its last has gone.
  Result<> open_ring(const std::shared_ptr<Map>& map);
  void close_ring(u32 map_id);
  // Whether it has records. The next record that asks for a wake-up then wakes those that poll it.
  bool poll_ring(u32 map_id);

  // Stores one of the client's perf events in a perf event array, or takes it out.
  Result<> set_perf_event(Map& map, u32 index, const Client& client, int event_fd);
  Result<> clear_perf_event(Map& map, u32 index);
  // Takes all of them out. Call it before the map's memory goes.
  void clear_perf_events(const Map& map);

  // A socket that carries the lines of trace_printk, first those that nobody has read yet.
  Result<Fd> open_trace();

 private:
  struct State;

  [[noreturn]] void serve_forever();

  Broker& broker_;
  std::unique_ptr<State> state_;
};

}  // namespace xb::broker
