#pragma once

#include <atomic>
#include <vector>

#include "protocol/ports.hpp"

struct rte_device;
struct rte_mempool;

namespace xb::dataplane {

// The control side of a device that DPDK drives.
class Ethdev {
 public:
  static constexpr u16 kRingSize = 1024;

  // With as many queues as it has, up to one of each kind for each worker.
  static Result<Ethdev> open(u16 id, u32 workers);

  [[nodiscard]] u16 id() const { return id_; }
  [[nodiscard]] rte_device* bus_device() const { return bus_device_; }
  [[nodiscard]] u16 rx_queues() const { return rx_queues_; }
  [[nodiscard]] u16 tx_queues() const { return tx_queues_; }
  [[nodiscard]] bool is_running() const { return running_; }
  [[nodiscard]] bool sends_chains() const { return sends_chains_at(mtu_); }
  [[nodiscard]] u32 longest_sendable_frame() const { return longest_sendable_frame_; }
  [[nodiscard]] bool has_carrier() const;
  [[nodiscard]] protocol::DpdkDevice describe() const;
  // A virtual function does when its parent has been reset, and is dead until it is opened again.
  [[nodiscard]] bool asks_for_reset() const { return *asks_for_reset_; }
  // Mellanox's are. Their driver stops receiving first, and cannot go on without privileges.
  [[nodiscard]] bool is_changed_through_the_kernel() const;
  // The most that one RX and one TX queue hold.
  [[nodiscard]] u32 mbufs_in_rings() const;
  // The frames that the device had no room for.
  [[nodiscard]] protocol::QueueCounters missed() const;
  void reset_missed() const;

  // Nobody may use its queues during these. `rx_pools` has a pool for each RX queue.
  Result<> start(std::vector<rte_mempool*> rx_pools);
  // Does what it can, and returns what was refused.
  std::vector<Error> follow(const protocol::DeviceState& state);

  // For a device that may not receive everything, such as a virtual function that is not trusted.
  Result<> receive_also(const std::vector<protocol::MacAddress>& addresses);

 private:
  Result<> set_mtu(u32 mtu);
  Result<> set_address(const protocol::MacAddress& address) const;
  [[nodiscard]] bool sends_chains_at(u32 mtu) const;
  Result<> configure_and_start(u32 mtu);

  u16 id_ = 0;
  rte_device* bus_device_ = nullptr;
  std::string_view driver_;
  protocol::MacAddress own_address_{};
  std::vector<protocol::MacAddress> further_addresses_;
  std::atomic<bool>* asks_for_reset_ = nullptr;
  u16 rx_queues_ = 0;
  u16 tx_queues_ = 0;
  u64 rss_fields_ = 0;
  bool can_scatter_ = false;
  bool can_gather_ = false;
  bool running_ = false;
  u32 mtu_ = 0;
  u32 longest_sendable_frame_ = 0;
  std::vector<rte_mempool*> rx_pools_;
};

}  // namespace xb::dataplane
