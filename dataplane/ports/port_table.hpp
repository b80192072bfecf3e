#pragma once

#include <map>

#include "dataplane/af_xdp/xsk_port.hpp"
#include "dataplane/dpdk/dpdk_port.hpp"
#include "protocol/supervisor.hpp"

namespace xb::dataplane {

// The workers and the ports, and which worker serves which queue. For the control thread only.
class PortTable {
 public:
  PortTable(CpuSlots& slots, const ObjectStore& store) : slots_(slots), store_(store) {}
  ~PortTable();

  // Starts the workers and opens the DPDK devices, which takes privileges.
  Result<> start(const protocol::Settings& settings);

  Result<> handle(const protocol::OpenNetwork& request);
  Result<> handle(const protocol::CloseNetwork& request);
  Result<> handle(const protocol::SetClientSockets& request);
  Result<std::vector<protocol::XskPlan>> handle(const protocol::PlanXskPort& request);
  Result<> handle(const protocol::MapXskQueue& request);
  Result<> handle(const protocol::InheritXskQueue& request);
  Result<protocol::DpdkDevice> handle(const protocol::ConnectDpdkPort& request);
  Result<> handle(const protocol::ConfigurePort& request);
  Result<> handle(const protocol::ClosePort& request);
  Result<> handle(const protocol::CapturePort& request);
  Result<protocol::KeepPorts> handle(const protocol::KeepPorts& request);
  Result<protocol::HoldLifeline> handle(const protocol::HoldLifeline& request);
  Result<> handle(const protocol::NoteNicLosses& request);
  Result<protocol::PortCounters> handle(const protocol::ReadCounters& request);

  // Looks after the DPDK devices. Returns the milliseconds until it should be
  // called again, or -1.
  int watch_links();
  // If so, this dataplane should end.
  [[nodiscard]] bool needs_privileges() const;

  // The workers end their bursts, and all that has a verdict is sent. Once this returns, the next
  // dataplane may take the ports over.
  void finish();

 private:
  // Each kind of outlet has one for each worker.
  struct Network {
    std::vector<std::unique_ptr<Outlet>> direct;
    std::vector<std::unique_ptr<Outlet>> bypass;  // None unless there are egress chains.
    std::vector<protocol::Link> links;

    [[nodiscard]] Outlet* outlet_of(u32 worker) const {
      return (bypass.empty() ? direct : bypass)[worker].get();
    }
  };

  Result<> start_workers(const protocol::Settings& settings);
  Result<Port*> find(protocol::PortId id);
  [[nodiscard]] std::map<protocol::PortId, Port*> all() const;
  void close(const std::vector<protocol::PortId>& ids);
  void stop(Port& port);
  void wire_client_sockets(Wiring& wiring) const;
  void rewire();

  CpuSlots& slots_;
  const ObjectStore& store_;
  Workers workers_;
  XskMemory xsk_memory_{workers_};
  std::map<protocol::NetworkId, Network> networks_;
  std::vector<std::unique_ptr<DpdkPort>> dpdk_devices_;
  std::map<protocol::PortId, DpdkPort*> dpdk_ports_;
  std::map<protocol::PortId, std::unique_ptr<XskPort>> xsk_ports_;
  protocol::SetClientSockets client_sockets_;
  SharedFd lifeline_;
};

}  // namespace xb::dataplane
