#pragma once

#include <mutex>
#include <optional>

#include "dataplane/dpdk/ethdev.hpp"
#include "dataplane/workers/wiring.hpp"

struct rte_mbuf;
struct rte_mempool;

namespace xb::dataplane {

class EthdevRxQueue final : public RxQueue {
 public:
  EthdevRxQueue(u16 device, u16 queue) : device_(device), queue_(queue) {}

  // While no worker uses it. Virtual devices have no MTU and no link state, so we apply both.
  void follow(const protocol::PortConfig& config);

  void receive(Burst& burst) override;
  void release(Burst& burst, FrameSet spent) override;
  Wakeup prepare_to_sleep() override { return {.needs_timer = true}; }

 private:
  std::optional<DropCause> reason_to_refuse(const rte_mbuf& mbuf) const;
  void add_unusual(rte_mbuf& mbuf, Burst& burst);

  u16 device_;
  u16 queue_;
  u32 size_limit_ = 0;  // 0 while the port is down.
};

// One worker's way to send on a device.
class EthdevOutlet final : public Outlet {
 public:
  // `queue_lock` is null unless workers have to share the queue.
  EthdevOutlet(u16 device, u16 queue, rte_mempool* pool, std::mutex* queue_lock)
      : device_(device), queue_(queue), pool_(pool), queue_lock_(queue_lock) {}

  // While no worker uses it.
  void follow(const Ethdev& device);

  void send(std::span<const Parcel> batch, QueueCounters& counters) override;
  bool take(Burst& burst, FrameSet frames, QueueCounters& counters) override;

 private:
  void transmit(std::span<rte_mbuf*> mbufs, QueueCounters& counters);
  rte_mbuf* prepare_unusual(Packet& packet, QueueCounters& counters) const;
  rte_mbuf* copy(const Packet& packet, QueueCounters& counters) const;

  u16 device_;
  u16 queue_;
  bool chains_allowed_ = false;
  u32 size_limit_ = 0;
  rte_mempool* pool_;
  std::mutex* queue_lock_;
};

}  // namespace xb::dataplane
