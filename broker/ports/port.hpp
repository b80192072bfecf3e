#pragma once

#include "broker/ports/ports.hpp"

namespace xb::broker {

// What a port runs. Id 0 is no program.
struct PortProgram {
  u32 id = 0;
  bool has_frags = false;
};

// The broker's side of one of the dataplane's ports. Ports' lock guards it.
class Port {
 public:
  Port(Broker& broker, protocol::PortId id, InterfaceRef interface)
      : broker_(broker), id_(id), interface_(std::move(interface)) {}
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

  Broker& broker_;
  protocol::PortId id_;
  InterfaceRef interface_;
  PortProgram program_;
};

}  // namespace xb::broker
