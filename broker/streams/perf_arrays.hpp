#pragma once

#include <map>

#include "broker/maps/map.hpp"
#include "broker/streams/perf_sink.hpp"
#include "runtime/streams/ring.hpp"

namespace xb::broker {

// The perf event arrays that hold events. Programs leave their samples in the array's own ring,
// and this passes them on to the events.
class PerfArrays {
 public:
  struct Record {
    static constexpr RecordType kType{"perf-events", 1};
    u32 id = 0;  // The map's.
    SharedFd events;

    XB_WIRE_FIELDS(id, events)
  };

  explicit PerfArrays(Vault& vault) : vault_(vault) {}

  Result<> restore(const Registry& registry);

  // The index is within the map.
  Result<> set(const Map& map, u32 index, const Fd& event);
  Result<> clear(const Map& map, u32 index);
  // The kernel's array that holds its events, which kernel programs can use as it is.
  Result<SharedFd> events_of(const Map& map);
  // These do nothing for any other object.
  void on_last_user_reference(const Object& object);
  void forget(const Object& object);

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

  Vault& vault_;
  Mutex mutex_{Rank::streams};
  std::map<u32, Relay> relays_;
};

}  // namespace xb::broker
