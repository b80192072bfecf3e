#pragma once

#include "broker/ports/port.hpp"

namespace xb::broker {

// A DPDK port. A tap device stands for it in the kernel, and outlives every dataplane and broker.
class TapPort final : public Port {
 public:
  struct Record {
    static constexpr RecordType kType{"tap-port", 1};
    protocol::PortId id = 0;
    SharedFd tap;
    bool matches_device = false;  // It has been given the device's address and MTU.
    XB_WIRE_FIELDS(id, tap, matches_device)
  };

  // One for each port in the settings, unless its interface has been deleted.
  static Result<> restore_or_create_all(const PortSurroundings& around,
                                        std::vector<std::unique_ptr<Port>>& ports);
  TapPort(const PortSurroundings& around, InterfaceRef interface, Record record);

  [[nodiscard]] Steering steering() const override { return Steering::dpdk; }
  Result<> run(const PortProgram& program, bool generic) override;
  Result<> sync() override;
  Result<> check() override { return in_sync_ ? Result<>() : sync(); }
  bool detach() override;
  bool on_interface_gone() override;

 private:
  void describe(PortStatus& status) const override;
  Result<> match(const protocol::DpdkDevice& device);

  Record record_;
  bool in_sync_ = false;
};

}  // namespace xb::broker
