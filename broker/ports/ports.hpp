#pragma once

#include "broker/ports/forwarding.hpp"
#include "protocol/ports.hpp"

namespace xb::broker {

// The interfaces whose frames the dataplane receives or sends, and what we set up in the kernel for
// them.
class Ports final : public Forwarding {
 public:
  explicit Ports(const PortSurroundings& around) : around_(around) {}

  // Takes over the predecessor's ports, while their traffic goes on, and creates the interfaces of
  // the DPDK ports.
  Result<> restore();

  // Tells a dataplane, new or not, of every port. Programs are published by then.
  void resync();
  [[noreturn]] void check_forever();

  Result<> attach(const InterfaceRef& interface, const PortProgram& program, bool generic) override;
  void detach(const InterfaceRef& interface) override;
  Result<> reclaim(const InterfaceRef& interface, const PortProgram& program) override;

  // Lets programs in any namespace redirect to the interface for as long as the result is held.
  // Null if no port can be opened, which costs them only the fast way out.
  std::shared_ptr<void> hold_egress(const InterfaceRef& interface);

  // Its MTU, address, state or queues may have changed.
  void on_interface_changed(const InterfaceRef& interface);
  // The interface has been deleted or moved, or its namespace abandoned.
  void on_interface_gone(const InterfaceRef& interface);
  void close_all();

  std::vector<PortStatus> status();
  // Nothing if the interface is no port. One that is closed and opened again has another.
  std::optional<u32> port_id(const InterfaceRef& interface);
  // See protocol::CapturePort. ENODEV if the interface is no port.
  Result<> capture(const InterfaceRef& interface, const SharedFd& memory);

 private:
  struct EgressHold {
    std::shared_ptr<NetworkNamespace> network;
    std::weak_ptr<void> holders;
  };

  Port* find(const InterfaceRef& interface);
  void erase(const Port* port);
  std::map<protocol::NetworkId, std::shared_ptr<NetworkNamespace>> networks_in_use();
  Result<> open_network(const NetworkNamespace& network);
  void sync_networks();
  Result<> close_unknown_in_dataplane();
  void close_our_copies_of_sockets();

  PortSurroundings around_;
  Mutex mutex_{Rank::ports};
  std::vector<std::unique_ptr<Port>> ports_;
  protocol::PortId next_id_ = 0;
  std::map<std::pair<u64, u32>, EgressHold> egress_holds_;
  std::map<protocol::NetworkId, protocol::OpenNetwork> open_networks_;
  bool knows_programs_ = false;  // Not before the first resync.
};

}  // namespace xb::broker
