#pragma once

#include <functional>

#include "base/shared_memory.hpp"
#include "dataplane/workers/worker.hpp"

namespace xb::dataplane {

// An interface that we receive from. It belongs to the control thread, and its queues to workers.
// It may be destroyed once no worker is wired to it.
class Port {
 public:
  virtual ~Port() = default;

  // Nothing until the broker has configured it; only then do workers use it.
  std::optional<protocol::PortConfig> config;
  Mapping capture;  // Of protocol::CaptureRing; empty unless the port is captured.

  // Makes the device follow `next`. After `pause` returns, no worker uses the port.
  virtual Result<> prepare_for(const protocol::ConfigurePort& next,
                               const std::function<void()>& pause) = 0;
  // Adds what that worker uses of this port. `network` is its way out to any interface of the
  // namespace, and null if that is not open.
  virtual void wire(u32 worker, Outlet* network, Wiring& wiring) = 0;
  virtual protocol::PortCounters read_counters() = 0;
  // Leaves all in order for the next dataplane. No worker uses the port any longer.
  virtual void finish() = 0;

 protected:
  void add_egress(u32 ifindex, Outlet& outlet, Wiring& wiring) const {
    wiring.egresses[Wiring::key(config->network, ifindex)] = {
        .outlet = &outlet, .max_frame_size = max_frame_size(config->mtu), .up = config->up};
  }

  static QueueCounters counters_of(const RxQueue& queue, Worker& owner) {
    QueueCounters counters;
    owner.execute([&] { counters = queue.counters; });
    return counters;
  }
};

}  // namespace xb::dataplane
