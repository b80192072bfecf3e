#pragma once

#include "broker/network/namespace.hpp"
#include "broker/peers/dataplane_link.hpp"
#include "broker/state/vault.hpp"
#include "protocol/ports.hpp"
#include "protocol/supervisor.hpp"

namespace xb::broker {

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

// What a port runs. Id 0 is no program.
struct PortProgram {
  u32 id = 0;
  bool has_frags = false;
};

// What every port works with.
struct PortSurroundings {
  const protocol::Settings& settings;
  Vault& vault;
  DataplaneLink& dataplane;
  NamespaceSource& namespaces;
};

// The broker's side of one of the dataplane's ports. Ports' lock guards it.
class Port {
 public:
  Port(const PortSurroundings& around, protocol::PortId id, InterfaceRef interface)
      : around_(around), id_(id), interface_(std::move(interface)) {}
  virtual ~Port() = default;

  [[nodiscard]] protocol::PortId id() const { return id_; }
  [[nodiscard]] const InterfaceRef& interface() const { return interface_; }
  [[nodiscard]] const PortProgram& program() const { return program_; }
  // For a port that runs this program already.
  void remember(const PortProgram& program) { program_ = program; }
  [[nodiscard]] Result<PortStatus> status() const;

  [[nodiscard]] virtual Steering steering() const = 0;
  // On failure the previous program stays.
  virtual Result<> run(const PortProgram& program, bool generic) = 0;
  // Brings the dataplane up to date with the interface, whether or not it has the port.
  virtual Result<> sync() = 0;
  // Does the same if the dataplane is behind for a reason that no event announces.
  virtual Result<> check() = 0;
  // Our copies of the sockets that the dataplane has for it. See close_together.
  virtual std::vector<SharedFd> take_sockets() { return {}; }
  // These two return whether the port lives on.
  virtual bool detach() = 0;
  virtual bool on_interface_gone() = 0;

 protected:
  [[nodiscard]] Result<Interface> details() const;
  [[nodiscard]] protocol::PortConfig config_for(const Interface& details) const;
  Result<> configure(const protocol::PortConfig& config) const;
  Result<> sync_with(const PortProgram& program);
  void close_in_dataplane() const;
  virtual void describe(PortStatus& status) const = 0;

  PortSurroundings around_;
  protocol::PortId id_;
  InterfaceRef interface_;
  PortProgram program_;
};

}  // namespace xb::broker
