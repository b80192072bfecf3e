#pragma once

#include <sys/epoll.h>

#include <map>

#include "broker/network/egress_chains.hpp"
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

  explicit PortNetworks(const PortSurroundings& around)
      : around_(around), rulesets_(::epoll_create1(EPOLL_CLOEXEC)) {}

  Result<> restore();
  static void dismantle(Vault& vault);

  void on_dataplane_connected();
  // Lets the dataplane send to any interface there.
  Result<> open(const std::shared_ptr<NetworkNamespace>& network);
  // Tells it of changes to egress chains, and then to interfaces.
  Result<> update(const std::shared_ptr<NetworkNamespace>& network);
  void on_interface_changed(const std::shared_ptr<NetworkNamespace>& network);
  // Until the time is up, or update() is due for the chains. It needs no lock.
  void wait_for_ruleset_change(std::chrono::milliseconds timeout) const;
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
    bool is_open = false;     // In the dataplane.
    protocol::Bypass bypass;  // As the dataplane knows it.
    std::optional<EgressChains> chains;
    bool has_warned = false;
    std::chrono::steady_clock::time_point lingers_until;
  };

  Network& entry_for(const NetworkNamespace& network);
  Result<protocol::Bypass> bypass_for(const std::shared_ptr<NetworkNamespace>& network);
  void remove_pass_device(Record& record);

  PortSurroundings around_;
  Fd rulesets_;
  std::map<protocol::NetworkId, Network> networks_;
  std::optional<u64> return_tag_;
};

}  // namespace xb::broker
