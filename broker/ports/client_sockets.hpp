#pragma once

#include <map>

#include "broker/maps/map.hpp"
#include "broker/ports/stand_ins.hpp"

struct sockaddr_xdp;

namespace xb::broker {

// The AF_XDP sockets that clients have, and their places in XSKMAPs. Each has a number, which is
// what such a map holds.
class ClientSockets {
 public:
  struct Record {
    static constexpr RecordType kType{"client-socket", 1};
    u32 id = 0;  // Its number.
    u64 inode = 0;
    protocol::NetworkId network = 0;
    u32 ifindex = 0;  // 0 until it is bound.
    u32 queue = 0;
    u32 stand_in = 0;
    XB_WIRE_FIELDS(id, inode, network, ifindex, queue, stand_in)
  };

  ClientSockets(const PortSurroundings& around, const Registry& registry)
      : around_(around), registry_(registry) {}

  // Maps are restored by then.
  Result<> restore();
  void resync();
  // Takes sockets that have been closed out of their maps.
  [[noreturn]] void sweep_forever();

  // With the arguments of socket().
  Result<Fd> create(const std::shared_ptr<NetworkNamespace>& network, int type, int protocol);
  [[nodiscard]] bool has(const Fd& socket) const;
  // Any fd in the address is ours.
  Result<> bind(const Fd& socket, sockaddr_xdp address);
  // The index is in range.
  Result<> put(const Map& map, u32 index, const Fd& socket, u64 flags);
  void erase(const Map& map, u32 index);
  // The interface has changed or gone.
  void follow(const InterfaceRef& interface);

 private:
  struct Network {
    std::shared_ptr<NetworkNamespace> clients;
    StandIns stand_ins;
  };

  [[nodiscard]] std::optional<Record> find(const Fd& socket) const;
  Result<const Network*> provide_network(const std::shared_ptr<NetworkNamespace>& network);
  void sweep();
  void refresh_maps() const;
  void tell_dataplane() const;

  PortSurroundings around_;
  const Registry& registry_;
  mutable Mutex mutex_{Rank::ports};
  std::condition_variable_any has_networks_;
  std::map<protocol::NetworkId, Network> networks_;
  std::map<u32, Record> sockets_;
};

// ENOTSOCK if it is no socket at all.
Result<bool> is_xdp_socket(const Fd& file);

}  // namespace xb::broker
