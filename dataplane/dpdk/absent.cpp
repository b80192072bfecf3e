#include "dataplane/dpdk/dpdk_port.hpp"

namespace xb::dataplane {

Result<std::vector<std::unique_ptr<DpdkPort>>> open_dpdk_ports(const protocol::Settings& settings,
                                                               const Workers& /*workers*/) {
  return fail(EOPNOTSUPP, "{}: this build has no DPDK; build again with -Ddpdk=enabled",
              settings.ports.front().name);
}

}  // namespace xb::dataplane
