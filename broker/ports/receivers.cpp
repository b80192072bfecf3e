#include "broker/ports/receivers.hpp"

#include <linux/ethtool.h>
#include <net/if.h>

#include "broker/network/ethtool.hpp"

namespace xb::broker {

bool runs_xdp_on_slaves(const NetworkNamespace& network, const Interface& details) {
  if (!details.kind.empty()) return details.kind == "bond";
  // Hyper-V's NIC enslaves a virtual function, and receives by both.
  const Result<Ethtool> tool = Ethtool::open(network, details);
  return tool && tool->driver() == "hv_netvsc";
}

Result<std::vector<Receiver>> find_receivers(const NetworkNamespace& network,
                                             const Interface& details, bool with_slaves) {
  std::vector<Receiver> receivers;
  if (!with_slaves || details.kind != "bond") receivers.push_back({details});
  for (const Interface& other :
       with_slaves ? TRY(network.interfaces()) : std::vector<Interface>()) {
    if (other.master == details.index && (other.flags & IFF_SLAVE) != 0)
      receivers.push_back({other});
  }
  for (Receiver& receiver : receivers) {
    receiver.queues = TRY(count_queues(network, receiver.details));
    const Ethtool tool = TRY(Ethtool::open(network, receiver.details));
    receiver.has_gro = tool.has_gro();
    ethtool_ringparam rings{.cmd = ETHTOOL_GRINGPARAM};
    if (receiver.details.kind.empty() && tool.ask(&rings)) receiver.ring_size = rings.rx_pending;
  }
  return receivers;
}

u64 losses_among(const std::map<std::string, u64>& statistics, std::string_view driver) {
  static const std::map<std::string_view, std::vector<std::string>> kUnusualNames{
      {"bnxt_en", {"rx_total_ring_discards"}},
      {"gve", {"rx_no_buffers_posted"}},
      {"ice", {"rx_dropped"}},
      {"igb", {"rx_fifo_errors"}},
      {"igc", {"rx_fifo_errors"}},
      {"ixgbe", {"rx_missed_errors", "rx_no_dma_resources"}},
      {"mlx5_core", {"rx_out_of_buffer"}},
  };
  const std::vector<std::string> names = kUnusualNames.contains(driver)
                                             ? kUnusualNames.at(driver)
                                             : std::vector<std::string>{"rx_missed_errors"};
  u64 total = 0;
  for (const auto& [name, count] : statistics) {
    // A queue's number follows in brackets.
    total += count * std::count(names.begin(), names.end(), name.substr(0, name.find('[')));
  }
  return total;
}

Result<u64> count_nic_losses(const NetworkNamespace& network, const Interface& details) {
  const Ethtool tool = TRY(Ethtool::open(network, details));
  const auto statistics = tool.statistics();
  if (!statistics && statistics.error().code == EOPNOTSUPP) return 0;
  return losses_among(TRY(statistics), tool.driver());
}

}  // namespace xb::broker
