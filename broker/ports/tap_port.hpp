#pragma once

#include "broker/ports/port.hpp"

namespace xb::broker {

// A DPDK port. A persistent tap device stands for it in the kernel, and outlives every process.
class TapPort final : public Port {
 public:
  struct Record {
    static constexpr RecordType kType{"tap-port", 1};
    protocol::PortId id = 0;
    std::string name;  // In the settings.
    SharedFd tap;
    // A random number, as the tap's group: the one mark that goes with it wherever it is moved, and
    // that `ip` cannot change.
    u32 mark = 0;
    // The device whose address it was given. Until there is one, the tap is not persistent.
    std::string device;
    std::array<u8, 6> address{};
    SharedFd counters;
    XB_WIRE_FIELDS(id, name, tap, mark, device, address, counters)
  };

  // One for each record, and for each port in the settings that has none. Those get ids from
  // `next_id`, which is raised above every record's.
  static Result<> restore_or_create_all(const PortSurroundings& around, protocol::PortId& next_id,
                                        std::vector<std::unique_ptr<Port>>& ports);
  static void dismantle_all(Vault& vault);
  TapPort(const PortSurroundings& around, Record record);

  [[nodiscard]] Steering steering() const override { return Steering::dpdk; }
  Result<> reclaim(const PortProgram& program) override;
  Result<> run(const PortProgram& program, bool generic) override;
  [[nodiscard]] bool is_needed() const override { return setting_ != nullptr && !is_deleted_; }
  void close() override;

 private:
  Result<> sync_to(const Interface& details) override;
  [[nodiscard]] Result<bool> suits(const Interface& details) const override;
  [[nodiscard]] Result<bool> is_ours(const Interface& details) const override;
  void leave_namespace(const InterfaceRef& left) override;
  [[nodiscard]] bool is_deleted() const override { return is_deleted_; }
  Result<InterfaceRef> search() override;
  void describe(PortStatus& status) const override;

  [[nodiscard]] std::string device_file() const {
    return protocol::DeviceStateFile::path(around_.settings.directory, record_.name);
  }
  Result<> create();
  Result<> keep_device_state(const protocol::DeviceState& state) const;
  [[nodiscard]] Result<protocol::ConfigurePort> request_for(const Interface& details) const;
  Result<> reopen(const Interface& details);
  Result<> match(const Interface& details, const protocol::DpdkDevice& device);

  Record record_;
  const protocol::DpdkPortSetting* setting_ = nullptr;  // Null if the settings have dropped it.
  bool is_deleted_ = false;
  protocol::ConfigurePort configured_;  // As the dataplane knows it.
};

}  // namespace xb::broker
