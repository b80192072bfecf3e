#pragma once

#include "broker/ports/stack_hook.hpp"
#include "broker/ports/steering_hook.hpp"

namespace xb::broker {

// A kernel interface that we steer to AF_XDP sockets. It lasts while a program is attached.
class SteeredPort final : public Port {
 public:
  struct Record {
    static constexpr RecordType kType{"steered-port", 1};
    protocol::PortId id = 0;
    SharedFd network;
    u32 ifindex = 0;
    SteeringHook steering;
    StackHook stack;
    u32 queues = 0;
    protocol::XskBinding binding;
    XB_WIRE_FIELDS(id, network, ifindex, steering, stack, queues, binding)
  };

  // No frame is lost meanwhile: the stack gets them all until the program does.
  static Result<std::unique_ptr<Port>> create(const PortSurroundings& around, protocol::PortId id,
                                              const InterfaceRef& interface,
                                              const PortProgram& program, bool generic);
  static Result<> restore_all(const PortSurroundings& around,
                              std::vector<std::unique_ptr<Port>>& ports);
  SteeredPort(const PortSurroundings& around, InterfaceRef interface, Record record);

  [[nodiscard]] Steering steering() const override { return record_.steering.mode; }
  Result<> run(const PortProgram& program, bool generic) override;
  Result<> sync() override;
  Result<> check() override;
  std::vector<SharedFd> take_sockets() override { return std::exchange(sockets_, {}); }
  bool detach() override;
  bool on_interface_gone() override { return detach(); }

 private:
  void describe(PortStatus& status) const override;
  Result<> start(const Interface& link, bool generic);
  Result<> open_sockets(const Interface& link);
  [[nodiscard]] bool drops_large_frames(const Interface& link) const;
  [[nodiscard]] Result<bool> sockets_suit(const Interface& link) const;
  Result<> configure_for(const Interface& link) const;
  Result<> engage(bool has_frags);

  Record record_;
  std::vector<SharedFd> sockets_;
  bool engaged_ = false;
  bool in_sync_ = false;
};

}  // namespace xb::broker
