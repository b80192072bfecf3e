#pragma once

#include "broker/broker.hpp"
#include "broker/network/namespace.hpp"
#include "protocol/ports.hpp"

namespace xb::broker {

class Program;

// How frames reach the dataplane: by our program in the driver's or the kernel's generic XDP hook
// and an AF_XDP socket, or straight from a DPDK device.
enum class Steering : u8 { native, generic, dpdk };
constexpr std::array kSteeringNames{"native", "generic", "dpdk"};

struct PortStatus {
  std::string name;
  u32 ifindex = 0;
  u64 network_id = 0;
  Steering steering = Steering::native;
  std::string device;  // DPDK only.
  bool up = false;
  u32 mtu = 0;
  bool zero_copy = false;
  bool busy_poll = false;
  u32 program_id = 0;
  // Since the dataplane opened the port. No queues while no dataplane answers.
  protocol::PortCounters counters;
};

// The interfaces whose frames the dataplane receives or sends, and what we set up in the kernel for
// them. A failure's `why` suits an extended ACK.
class Ports {
 public:
  explicit Ports(Broker& broker);
  ~Ports();

  // Takes over the predecessor's ports, while their traffic goes on, and creates the interfaces of
  // the DPDK ports.
  Result<> restore();
  // Names the program of a restored port. The first `resync` closes those that nobody reclaimed.
  // ENODEV if there is no such port.
  Result<> reclaim(const InterfaceRef& interface, const Program& program);
  // Tells a dataplane, new or not, of every port. Programs are published by then.
  void resync();

  // Runs a published program on the interface, in place of any other. Returns once it is live and
  // the other has stopped. On failure nothing changes. The driver's reasons to refuse a program
  // apply unless the client asked for `generic` mode.
  Result<Steering> attach(const InterfaceRef& interface, const Program& program,
                          bool generic = false);
  // Leaves the interface as we found it.
  void detach(const InterfaceRef& interface);

  // Lets programs in any namespace redirect to the interface for as long as the result is held.
  Result<std::shared_ptr<void>> hold_egress(const InterfaceRef& interface);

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
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace xb::broker
