#pragma once

#include <map>

#include "broker/ports/pass_device.hpp"

namespace xb::broker {

// What we have in each namespace that the dataplane sends to. All of it keeps the namespace alive,
// so it is there only while it is needed. Ports' lock guards it.
class PortNetworks {
 public:
  // Kept so that a dataplane's end closes none of it, which would take long.
  struct Record {
    static constexpr RecordType kType{"port-network", 1};
    protocol::NetworkId id = 0;
    std::vector<SharedFd> wire_sockets;
    PassDevice pass_device;
    XB_WIRE_FIELDS(id, wire_sockets, pass_device)
  };

  struct ReturnTag {
    static constexpr RecordType kType{"return-tag", 1};
    u32 id = 0;
    u64 tag = 0;
    XB_WIRE_FIELDS(id, tag)
  };

  struct Need {
    std::shared_ptr<NetworkNamespace> network;
    bool pass_device = false;
  };
  using Needs = std::map<protocol::NetworkId, Need>;

  explicit PortNetworks(const PortSurroundings& around) : around_(around) {}

  Result<> restore();
  static void dismantle(Vault& vault);

  // The dataplane has only these.
  void on_dataplane_connected(const std::vector<protocol::NetworkId>& open);
  // Lets the dataplane send to any interface there.
  Result<> open(const NetworkNamespace& network);
  // Its ifindex. It is made if there is none.
  Result<u32> pass_device_in(const NetworkNamespace& network);
  // Repairs what an administrator has done to that.
  Result<> check_pass_device(const NetworkNamespace& network);
  // See PassDevice.
  Result<u64> return_tag();

  // Keeps all that is there for a moment, since a detach is often followed by an attach.
  void linger(const NetworkNamespace& network);
  void keep_only(const Needs& needs);
  void close_all();

 private:
  struct Network {
    Record record;
    bool is_open = false;  // In the dataplane.
    std::chrono::steady_clock::time_point lingers_until;
  };

  Network& entry_for(const NetworkNamespace& network);
  void remove_pass_device(Record& record);

  PortSurroundings around_;
  std::map<protocol::NetworkId, Network> networks_;
  std::optional<u64> return_tag_;
};

}  // namespace xb::broker
