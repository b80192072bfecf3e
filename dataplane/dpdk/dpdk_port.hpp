#pragma once

#include "dataplane/ports/port.hpp"
#include "protocol/supervisor.hpp"

// All that the rest of the dataplane knows of DPDK, which a build may leave out.
namespace xb::dataplane {

// A device that DPDK drives, joined to the tap device that stands for it in the kernel.
class DpdkPort : public Port {
 public:
  // Keeps the first tap that it is given.
  virtual Result<protocol::DpdkDevice> connect(const SharedFd& tap, const SharedFd& counters) = 0;
  // No worker uses the port any longer.
  virtual void disconnect() = 0;
  // Runs the driver's timers, and makes the tap's carrier follow the device's.
  virtual void watch() = 0;
  // For a reset or a change. Only a new dataplane has them, while it starts.
  [[nodiscard]] virtual bool needs_privileges() const = 0;
};

// Starts DPDK and the devices of `settings.ports`, once in a process's life.
Result<std::vector<std::unique_ptr<DpdkPort>>> open_dpdk_ports(const protocol::Settings& settings,
                                                               const Workers& workers);

}  // namespace xb::dataplane
