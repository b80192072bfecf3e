#pragma once

#include "broker/ports/forwarding.hpp"
#include "broker/ports/lifeline.hpp"
#include "broker/ports/port_networks.hpp"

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
  // Before this broker ends for a restart. Frames then wait for the next dataplane, also under
  // `fail_open`.
  void prepare_handover();

  Result<protocol::PortId> attach(const InterfaceRef& interface, const PortProgram& program,
                                  bool generic) override;
  void detach(protocol::PortId id) override;
  Result<InterfaceRef> reclaim(protocol::PortId id, const PortProgram& program) override;
  std::vector<Whereabouts> follow_strays() override;

  // From check_forever(), without our lock. The listener should call follow_strays().
  Event<> some_are_astray;

  // Lets programs in any namespace redirect to the interface for as long as the result is held.
  // Null if no port can be opened, which costs them only the fast way out.
  std::shared_ptr<void> hold_egress(const InterfaceRef& interface);

  // Its MTU, address, state or queues may have changed.
  void on_interface_changed(const InterfaceRef& interface);
  // The interface has been deleted or moved, or its namespace abandoned. If it was a
  // port, that is astray now. Returns whether any is.
  bool on_interface_gone(const InterfaceRef& interface);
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
  Port* find(protocol::PortId id);
  void close_unneeded();
  PortNetworks::Needs needed_networks();
  Result<> open_networks();
  Result<> hand_over_to_dataplane();
  // Whether the dataplane has had its resync, and so has the ports' programs.
  [[nodiscard]] bool is_resynced() const { return resynced_pid_ == around_.dataplane.pid(); }
  void report(const Result<>& outcome);
  [[nodiscard]] bool has_strays() const;
  // Returns whether any is astray.
  bool check();

  PortSurroundings around_;
  Mutex mutex_{Rank::ports};
  PortNetworks networks_{around_};
  Lifeline lifeline_{around_};
  std::vector<std::unique_ptr<Port>> ports_;
  protocol::PortId next_id_ = 0;
  std::map<std::pair<u64, u32>, EgressHold> egress_holds_;
  std::optional<pid_t> resynced_pid_;
  std::string last_failure_;  // Of what is no single port's.
};

// Undoes in the kernel all that the ports' records name, and forgets them. It needs no dataplane
// and no other part, does what it can, and waits for nobody.
void dismantle_ports(Vault& vault);

}  // namespace xb::broker
