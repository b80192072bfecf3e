#pragma once

#include <atomic>

#include "runtime/maps/access.hpp"

namespace xb::runtime {

// All of a timer's state lies in its map, so it outlives this process. The map's code zeroes it
// whenever the element goes, from any thread or process.
struct Timer {
  struct Setup {
    u64 clock_plus_one : 4;  // 0 before bpf_timer_init.
    u64 cpu : 12;            // Where it was last started, and so runs.
    u64 callback : 16;
    u64 program_id : 32;  // 0 while there is no callback.
  };

  // Applies `change` to the setup, unless the timer is not initialised. Gives the previous setup.
  template <typename Change>
  Setup update(Change change) {
    Setup before = setup;
    while (before.clock_plus_one != 0) {
      Setup after = before;
      change(after);
      if (setup.compare_exchange_weak(before, after)) break;
    }
    return before;
  }

  std::atomic<Setup> setup;
  std::atomic<u64> deadline;  // On the monotonic clock; 0 while it is not pending.
};
static_assert(sizeof(Timer) == sizeof(bpf_timer) && std::atomic<Timer::Setup>::is_always_lock_free);

// Calls `visit` with each timer of a map that has them, until that returns false. True if none did.
template <typename Visit>
bool visit_timers(const Map& map, Visit visit) {
  const auto visit_value = [&](const u8* value) {
    return visit(*reinterpret_cast<const Timer*>(value + map.shape.timer_offset));
  };
  if (map.shape.type == BPF_MAP_TYPE_ARRAY) {
    for (u32 index = 0; index < map.shape.max_entries; ++index) {
      if (!visit_value(array::value_at(map, index))) return false;
    }
    return true;
  }
  u32 position = 0;
  while (const u32 element = hash::xb_hash_next_element(&map, &position)) {
    if (!visit_value(hash::Table(map).cell(element).first)) return false;
  }
  return true;
}

}  // namespace xb::runtime
