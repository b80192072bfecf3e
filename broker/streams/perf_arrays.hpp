#pragma once

#include <map>
#include <mutex>

#include "broker/broker.hpp"
#include "broker/streams/perf_sink.hpp"
#include "runtime/streams/ring.hpp"

namespace xb::broker {

class Map;

// The perf event arrays that hold events. Programs leave their samples in the array's own ring,
// and this passes them on to the events.
class PerfArrays {
 public:
  explicit PerfArrays(Broker& broker) : broker_(broker) {}
  Result<> restore();

  Result<> set(const Map& map, u32 index, const Fd& event);
  Result<> clear(const Map& map, u32 index);
  void clear_all(const Map& map);

  // Passes on new samples. Returns whether there were any.
  bool pump();
  // Has the next sample ring the doorbell.
  void arm();

 private:
  struct Relay {
    runtime::Ring ring;
    PerfSink sink;

    bool pump();
  };

  Result<Relay*> add(const Map& map, SharedFd events);
  Result<Relay*> find_or_add(const Map& map);

  Broker& broker_;
  std::mutex mutex_;
  std::map<u32, Relay> relays_;
};

}  // namespace xb::broker
