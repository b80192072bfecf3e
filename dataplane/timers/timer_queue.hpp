#pragma once

#include <condition_variable>
#include <map>
#include <mutex>
#include <optional>
#include <set>
#include <tuple>

#include "base/types.hpp"

namespace xb::dataplane {

// Names a timer without a pointer, because its map may be unloaded while it waits.
struct TimerPlace {
  u32 map_id = 0;
  u64 offset = 0;  // In the map's memory.
  bool operator<(const TimerPlace& other) const {
    return std::tie(map_id, offset) < std::tie(other.map_id, other.offset);
  }
};

// When to look at each timer next. That may be before it is due, or after it was cancelled: the
// timer itself has the truth. Safe to use from any thread.
class TimerQueue {
 public:
  struct Visit {
    u64 time = 0;  // On the monotonic clock.
    TimerPlace place;
    u32 cpu = 0;
    bool operator<(const Visit& other) const {
      return std::tie(time, place) < std::tie(other.time, other.place);
    }
  };

  // Of two visits to one timer, the earlier stands.
  void add(const Visit& visit);
  // The next visit if it is due, and on that CPU.
  std::optional<Visit> take_due(u32 cpu);
  // Waits for a visit to be due, and gives its CPU; or nothing after `close`.
  std::optional<u32> wait_until_due();
  void close();

 private:
  std::mutex mutex_;
  std::condition_variable changed_;
  std::set<Visit> by_time_;
  std::map<TimerPlace, Visit> by_place_;
  bool closed_ = false;
};

}  // namespace xb::dataplane
