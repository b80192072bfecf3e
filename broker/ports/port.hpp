#pragma once

#include <chrono>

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
  // Since the interface became a port. No queues while no dataplane answers.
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

// Where a port's interface is.
struct Whereabouts {
  protocol::PortId port = 0;
  InterfaceRef interface;  // Without a namespace while the port is astray.
  bool is_deleted = false;
};

// The broker's side of one of the dataplane's ports. Ports' lock guards it.
//
// A port is astray from when its interface leaves a namespace until we have found it in another.
// Meanwhile it keeps its program and lets nothing through.
class Port {
 public:
  Port(const PortSurroundings& around, protocol::PortId id, InterfaceRef interface)
      : around_(around), id_(id), interface_(std::move(interface)) {}
  virtual ~Port() = default;

  [[nodiscard]] protocol::PortId id() const { return id_; }
  [[nodiscard]] const InterfaceRef& interface() const { return interface_; }
  [[nodiscard]] bool is_astray() const { return interface_.network == nullptr; }
  [[nodiscard]] const PortProgram& program() const { return program_; }
  [[nodiscard]] Result<PortStatus> status() const;
  [[nodiscard]] virtual Steering steering() const = 0;

  // If so, a change to any interface of its namespace may concern it.
  [[nodiscard]] virtual bool has_slaves() const { return false; }

  // For a port that runs this program already.
  virtual Result<> reclaim(const PortProgram& program);
  // On failure the previous program stays.
  virtual Result<> run(const PortProgram& program, bool generic) = 0;
  void forget_program() { program_ = {}; }

  // Gives a dataplane that lacks the port what the last one has left of it.
  virtual void hand_over() {}
  // Brings the dataplane up to date with the interface, whether or not it has the port.
  Result<> sync();
  // Does the same if the dataplane is behind for a reason that no event announces.
  Result<> check();
  // Whether this failure is not the one that the port had last.
  bool is_news(const Result<>& outcome);

  // Goes astray if the interface is no longer where it was.
  Result<Interface> verify_place();
  void go_astray();
  Whereabouts look_for_interface();

  // If not, it must be closed.
  [[nodiscard]] virtual bool is_needed() const = 0;
  // Undoes all that we did in the kernel.
  virtual void close() = 0;

 protected:
  using Clock = std::chrono::steady_clock;

  virtual Result<> sync_to(const Interface& details) = 0;
  [[nodiscard]] virtual Result<bool> suits(const Interface& /*details*/) const { return true; }
  [[nodiscard]] virtual Result<bool> is_ours(const Interface& details) const = 0;
  // Lets go of all that holds the namespace in which the interface was.
  virtual void leave_namespace(const InterfaceRef& left) = 0;
  [[nodiscard]] virtual bool is_deleted() const = 0;
  virtual Result<InterfaceRef> search() = 0;
  virtual void describe(PortStatus& status) const = 0;

  [[nodiscard]] protocol::PortConfig config_for(const Interface& details) const;
  Result<> sync_with(const PortProgram& program);
  void close_in_dataplane() const;
  // As search_for_interface, in a namespace that is watched.
  [[nodiscard]] Result<InterfaceRef> search_everywhere(const FindInterface& find) const;
  // Unless there are some.
  static Result<> provide_counters(SharedFd& counters, u32 queues);

  PortSurroundings around_;
  protocol::PortId id_;
  InterfaceRef interface_;
  PortProgram program_;
  bool in_sync_ = false;

 private:
  int last_failure_ = 0;
  Clock::time_point astray_since_ = Clock::now();
  Clock::time_point next_search_;
};

}  // namespace xb::broker
