#pragma once

#include "dataplane/workers/wiring.hpp"

namespace xb::dataplane {

// Sorts the packets of a burst by outlet, so that each outlet is called once.
class Dispatch {
 public:
  // Losses are charged to the queue that the burst came from.
  void begin(QueueCounters& counters) { counters_ = &counters; }

  XB_INLINE void add(Outlet& outlet, Packet& packet, u32 ifindex) {
    if (outlet.waiting_count_ == 0 || outlet.waiting_count_ == kBurstSize) make_room(outlet);
    outlet.waiting_[outlet.waiting_count_++] = {&packet, ifindex};
  }

  void flush() {
    for (Outlet* outlet : used_) {
      send(*outlet);
      outlet->listed_ = false;
    }
    used_.clear();
  }

 private:
  void make_room(Outlet& outlet) {
    send(outlet);
    if (!std::exchange(outlet.listed_, true)) used_.push_back(&outlet);
  }

  void send(Outlet& outlet) {
    const u32 count = std::exchange(outlet.waiting_count_, 0);
    if (count != 0) outlet.send({outlet.waiting_.data(), count}, *counters_);
  }

  std::vector<Outlet*> used_;
  QueueCounters* counters_ = nullptr;
};

}  // namespace xb::dataplane
