#include "dataplane/dpdk/dpdk_port.hpp"

namespace xb::dataplane {

Result<std::vector<std::unique_ptr<DpdkPort>>> open_dpdk_ports(const protocol::Settings& settings,
                                                               const Workers& /*workers*/) {
  return fail(
      EOPNOTSUPP,
      "{}: this dataplane has no DPDK; install xdp-broker-dpdk, or build with -Ddpdk=enabled",
      settings.ports.front().name);
}

}  // namespace xb::dataplane
