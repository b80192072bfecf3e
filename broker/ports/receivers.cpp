#include "broker/ports/receivers.hpp"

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
  for (Receiver& receiver : receivers)
    receiver.queues = TRY(count_queues(network, receiver.details));
  return receivers;
}

}  // namespace xb::broker
