#pragma once

#include "broker/ports/adjustments.hpp"
#include "broker/ports/port_networks.hpp"
#include "broker/ports/steering_hook.hpp"

namespace xb::broker {

// A kernel interface that we steer to AF_XDP sockets. It lasts while a program is attached.
class SteeredPort final : public Port {
 public:
  struct Queue {
    protocol::XskBinding binding;
    protocol::XskFiles files;
    XB_WIRE_FIELDS(binding, files)
  };

  // Kept before the kernel has anything that would outlive our fds, and forgotten after.
  struct Record {
    static constexpr RecordType kType{"steered-port", 1};
    protocol::PortId id = 0;
    SharedFd network;  // Where the interface was last. The link knows better.
    u32 ifindex = 0;
    SteeringHook steering;
    Adjustments adjustments;
    std::vector<Queue> queues;
    SharedFd counters;
    XB_WIRE_FIELDS(id, network, ifindex, steering, adjustments, queues, counters)
  };

  // What steered ports have in common.
  struct Commons {
    PortNetworks& networks;
    Lifeline& lifeline;
  };

  // No frame is lost meanwhile: the stack gets them all until the program does.
  static Result<std::unique_ptr<Port>> create(const PortSurroundings& around,
                                              const Commons& commons, protocol::PortId id,
                                              const InterfaceRef& interface,
                                              const PortProgram& program, bool generic);
  static Result<> restore_all(const PortSurroundings& around, const Commons& commons,
                              std::vector<std::unique_ptr<Port>>& ports);
  static void dismantle_all(Vault& vault);
  SteeredPort(const PortSurroundings& around, const Commons& commons, InterfaceRef interface,
              Record record);

  [[nodiscard]] Steering steering() const override { return record_.steering.mode; }
  [[nodiscard]] bool has_slaves() const override { return record_.steering.has_slaves; }
  Result<> run(const PortProgram& program, bool generic) override;
  void hand_over() override;
  [[nodiscard]] bool is_needed() const override { return program_.id != 0; }
  void close() override;

 private:
  Result<> sync_to(const Interface& link) override;
  [[nodiscard]] Result<bool> suits(const Interface& link) const override;
  [[nodiscard]] Result<bool> is_ours(const Interface& link) const override;
  void leave_namespace(const InterfaceRef& left) override;
  [[nodiscard]] bool is_deleted() const override;
  Result<InterfaceRef> search() override;
  void describe(PortStatus& status) const override;

  Result<> start(const Interface& link, bool generic);
  Result<> replace_steering_program(const Interface& link, bool has_frags);
  Result<> open_sockets(const Interface& link);
  void release_sockets();
  // Returns a line for the log.
  Result<std::string> open_sockets_on(const Receiver& receiver,
                                      std::span<const protocol::XskPlan> plans);
  void note_nic_losses(bool is_first) const;
  [[nodiscard]] bool drops_large_frames(const Interface& link) const;
  // ENODEV if the sockets do not suit the interface as it is now.
  [[nodiscard]] Result<std::vector<protocol::XskConfig>> queue_configs(const Interface& link) const;
  Result<> configure_for(const Interface& link);
  Result<> keep();

  Commons commons_;
  Record record_;
  bool holds_sockets_in_vault_;
  std::vector<protocol::XskConfig> configured_queues_;
  u32 pass_device_ = 0;             // As the dataplane knows it. 0 until we have started the port.
  bool needs_new_program_ = false;  // A map of the steering program has been lost.
};

}  // namespace xb::broker
