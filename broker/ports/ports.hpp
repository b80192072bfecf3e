#pragma once

#include "broker/broker.hpp"
#include "broker/network/namespace.hpp"

namespace xb::broker {

class Program;

// The interfaces whose frames the dataplane receives or sends, and what we set up in the kernel for
// them. A failure's `why` suits an extended ACK.
class Ports {
 public:
  explicit Ports(Broker& broker);

  // Takes over the predecessor's ports, while their traffic goes on.
  Result<> restore();
  // Tells a dataplane, new or not, of every port. Programs are published by then.
  void resync();

  // Runs a published program on the interface, in place of any other. Returns once it is live and
  // the other has stopped. On failure nothing changes.
  Result<> attach(const InterfaceRef& interface, const Program& program);
  // Leaves the interface as we found it.
  void detach(const InterfaceRef& interface);

  // Keeps a fast way to send on the interface for as long as the result is held, for a devmap.
  Result<std::shared_ptr<void>> hold_egress(const InterfaceRef& interface);

  // Its MTU, address, state or queues may have changed.
  void on_interface_changed(const InterfaceRef& interface);
  // The interface has been deleted or moved, or its namespace abandoned.
  void on_interface_gone(const InterfaceRef& interface);
  void close_all();
};

}  // namespace xb::broker
