#include "dataplane/dpdk/ethdev.hpp"

#include <rte_devargs.h>
#include <rte_ethdev.h>
#include <rte_kvargs.h>

#include <bit>
#include <cstdlib>

#include "dataplane/dpdk/eal.hpp"
#include "dataplane/dpdk/mbuf_pool.hpp"

namespace xb::dataplane {
namespace {

bool needs_chains(u32 mtu) {
  return max_frame_size(mtu) + RTE_VLAN_HLEN + RTE_ETHER_CRC_LEN > kMbufFrameSpace;
}

// Before DPDK 26.03, a frame that spans two of memif's buffers leaves a stale flag in the ring,
// and once the ring has wrapped the receiver runs past its end.
u32 longest_frame_for(const rte_eth_dev_info& info) {
  constexpr u32 kDefaultMemifBuffer = 2048;
  if (std::string_view(info.driver_name) != "net_memif") return UINT32_MAX;
  const rte_devargs* given = rte_dev_devargs(info.device);
  const std::unique_ptr<rte_kvargs, decltype(&rte_kvargs_free)> arguments(
      given != nullptr ? rte_kvargs_parse(given->args, nullptr) : nullptr, rte_kvargs_free);
  const char* size = arguments ? rte_kvargs_get(arguments.get(), "bsize") : nullptr;
  return size != nullptr ? std::strtoul(size, nullptr, 10) : kDefaultMemifBuffer;
}

// A virtual device lacks much that a NIC has, and is none the worse for it.
Result<> where_supported(int returned, const char* what) {
  return dpdk_checked(returned == -ENOTSUP ? 0 : returned, what);
}

// DPDK calls this on any thread.
int note_reset(u16 /*id*/, rte_eth_event_type /*event*/, void* asks_for_reset, void* /*theirs*/) {
  *static_cast<std::atomic<bool>*>(asks_for_reset) = true;
  return 0;
}

protocol::MacAddress address_of(u16 id) {
  rte_ether_addr address{};
  rte_eth_macaddr_get(id, &address);
  return std::to_array(address.addr_bytes);
}

}  // namespace

Result<Ethdev> Ethdev::open(u16 id, u32 workers) {
  rte_eth_dev_info info{};
  TRY(dpdk_checked(rte_eth_dev_info_get(id, &info), "describe the device"));
  static std::array<std::atomic<bool>, RTE_MAX_ETHPORTS> resets;
  Ethdev device;
  device.id_ = id;
  device.driver_ = info.driver_name;
  device.own_address_ = address_of(id);
  device.asks_for_reset_ = &resets.at(id);
  rte_eth_dev_callback_register(id, RTE_ETH_EVENT_INTR_RESET, note_reset, device.asks_for_reset_);
  device.bus_device_ = info.device;
  device.rx_queues_ = std::min<u32>(workers, info.max_rx_queues);
  device.tx_queues_ = std::min<u32>(workers, info.max_tx_queues);
  device.rss_fields_ =
      info.flow_type_rss_offloads & (RTE_ETH_RSS_IP | RTE_ETH_RSS_TCP | RTE_ETH_RSS_UDP);
  device.can_scatter_ = (info.rx_offload_capa & RTE_ETH_RX_OFFLOAD_SCATTER) != 0;
  device.can_gather_ = (info.tx_offload_capa & RTE_ETH_TX_OFFLOAD_MULTI_SEGS) != 0;
  device.longest_sendable_frame_ = longest_frame_for(info);
  if (device.rx_queues_ == 0 || device.tx_queues_ == 0) {
    return fail(EINVAL, "the device must be able both to receive and to send");
  }
  return device;
}

Result<> Ethdev::start(std::vector<rte_mempool*> rx_pools) {
  rx_pools_ = std::move(rx_pools);
  return configure_and_start(RTE_ETHER_MTU);
}

Result<> Ethdev::configure_and_start(u32 mtu) {
  rte_eth_conf config{};
  config.rxmode.mtu = mtu;
  // Chains keep some drivers off their fastest path, so they are on only for large frames.
  if (needs_chains(mtu) && can_scatter_) config.rxmode.offloads = RTE_ETH_RX_OFFLOAD_SCATTER;
  if (sends_chains_at(mtu)) config.txmode.offloads = RTE_ETH_TX_OFFLOAD_MULTI_SEGS;
  if (rx_queues_ > 1 && rss_fields_ != 0) {
    config.rxmode.mq_mode = RTE_ETH_MQ_RX_RSS;
    config.rx_adv_conf.rss_conf.rss_hf = rss_fields_;
  }
  TRY(dpdk_checked(rte_eth_dev_configure(id_, rx_queues_, tx_queues_, &config), "configure"));

  u16 rx_size = kRingSize;
  u16 tx_size = kRingSize;
  TRY(dpdk_checked(rte_eth_dev_adjust_nb_rx_tx_desc(id_, &rx_size, &tx_size), "size the rings"));
  const int node = rte_eth_dev_socket_id(id_);
  for (u16 queue = 0; queue < rx_queues_; ++queue) {
    TRY(dpdk_checked(rte_eth_rx_queue_setup(id_, queue, rx_size, node, nullptr, rx_pools_[queue]),
                     "set up an RX queue"));
  }
  for (u16 queue = 0; queue < tx_queues_; ++queue) {
    TRY(dpdk_checked(rte_eth_tx_queue_setup(id_, queue, tx_size, node, nullptr),
                     "set up a TX queue"));
  }
  TRY(dpdk_checked(rte_eth_dev_start(id_), "start the device"));
  running_ = true;
  mtu_ = mtu;
  // We learn of a new group only after a while.
  rte_eth_allmulticast_enable(id_);
  return {};
}

Result<> Ethdev::set_mtu(u32 mtu) {
  if (running_ && mtu == mtu_) return {};
  if (running_) {
    const int changed = rte_eth_dev_set_mtu(id_, mtu);
    const bool chains_change = can_scatter_ && needs_chains(mtu) != needs_chains(mtu_);
    if (!chains_change && changed != -EBUSY) {
      TRY(where_supported(changed, "set the MTU"));
      mtu_ = mtu;
      return {};
    }
    TRY(dpdk_checked(rte_eth_dev_stop(id_), "stop the device"));
    running_ = false;
  }
  Result<> restarted = configure_and_start(mtu);
  if (!restarted) TRY(configure_and_start(mtu_));
  return restarted;
}

Result<> Ethdev::set_address(const protocol::MacAddress& address) const {
  if (address == address_of(id_)) return {};
  auto wanted = std::bit_cast<rte_ether_addr>(address);
  return where_supported(rte_eth_dev_default_mac_addr_set(id_, &wanted), "set the address");
}

std::vector<Error> Ethdev::follow(const protocol::DeviceState& state) {
  std::vector<Error> refusals;
  for (const Result<>& changed :
       {set_mtu(state.mtu), set_address(state.address),
        where_supported(
            state.promiscuous ? rte_eth_promiscuous_enable(id_) : rte_eth_promiscuous_disable(id_),
            "change promiscuous mode"),
        where_supported(state.up ? rte_eth_dev_set_link_up(id_) : rte_eth_dev_set_link_down(id_),
                        "change the link's state")}) {
    if (!changed) refusals.push_back(changed.error());
  }
  return refusals;
}

Result<> Ethdev::receive_also(const std::vector<protocol::MacAddress>& addresses) {
  if (addresses == further_addresses_ || is_changed_through_the_kernel()) return {};
  for (const protocol::MacAddress& each : std::exchange(further_addresses_, addresses)) {
    auto address = std::bit_cast<rte_ether_addr>(each);
    if (std::count(addresses.begin(), addresses.end(), each) == 0) {
      rte_eth_dev_mac_addr_remove(id_, &address);
    }
  }
  std::vector<rte_ether_addr> groups;
  int added = 0;
  for (const protocol::MacAddress& each : addresses) {
    auto address = std::bit_cast<rte_ether_addr>(each);
    if (rte_is_multicast_ether_addr(&address) != 0) {
      groups.push_back(address);
    } else {
      added = std::min(added, rte_eth_dev_mac_addr_add(id_, &address, 0));
    }
  }
  TRY(where_supported(rte_eth_dev_set_mc_addr_list(id_, groups.data(), groups.size()),
                      "set the multicast list"));
  return where_supported(rte_eth_promiscuous_get(id_) == 1 ? 0 : added, "add an address");
}

bool Ethdev::is_changed_through_the_kernel() const {
  return driver_.find("mlx") != std::string_view::npos;
}

u32 Ethdev::mbufs_in_rings() const {
  // For frames that span buffers, bnxt fills a further ring of four times the size.
  return (driver_ == "net_bnxt" ? 6 : 2) * kRingSize;
}

// A device that cannot scatter is a virtual one, which may not survive a restart to change this.
bool Ethdev::sends_chains_at(u32 mtu) const {
  return can_gather_ && (needs_chains(mtu) || !can_scatter_);
}

bool Ethdev::has_carrier() const {
  rte_eth_link link{};
  return running_ && rte_eth_link_get_nowait(id_, &link) == 0 &&
         link.link_status == RTE_ETH_LINK_UP;
}

protocol::DpdkDevice Ethdev::describe() const {
  return {.address = own_address_, .mtu = RTE_ETHER_MTU};
}

void Ethdev::reset_missed() const { rte_eth_stats_reset(id_); }

protocol::QueueCounters Ethdev::missed() const {
  protocol::QueueCounters total;
  rte_eth_stats stats{};
  if (rte_eth_stats_get(id_, &stats) != 0) return total;
  // A frame that found no mbuf waits in the ring, so this covers those too.
  total.miss(DropCause::ring_full, stats.imissed);
  total.miss(DropCause::refused, stats.ierrors);
  return total;
}

}  // namespace xb::dataplane
