#pragma once

#include "broker/ports/port.hpp"

namespace xb::broker {

// Where the AF_XDP sockets of one namespace's clients really live: a hidden namespace, with a veth
// pair for each queue that they bind. So they never compete with the dataplane for a queue.
//
// The socket is bound to one end, the stand-in. The dataplane sends into the other, its entrance,
// and a program of ours gives the frame to the socket that its label names. What the socket sends
// comes out of the entrance, where another program redirects it to the real interface.
struct StandIns {
  static constexpr RecordType kType{"stand-ins", 1};

  static Result<StandIns> create(const NetworkNamespace& clients);
  static u32 entrance_of(u32 stand_in) { return stand_in + 1; }

  [[nodiscard]] Result<Fd> create_socket(int type, int protocol) const;
  // The ifindex of the queue's stand-in, which is made if there is none.
  [[nodiscard]] Result<u32> provide(const InterfaceRef& interface, u32 queue) const;
  // Lets frames with this number in their label reach the socket.
  [[nodiscard]] Result<> admit(u32 number, const Fd& socket) const;
  // Its stand-ins go up, go down and are deleted with the interface.
  [[nodiscard]] Result<> follow(const InterfaceRef& interface) const;

  protocol::NetworkId id = 0;
  SharedFd clients_network;
  SharedFd sender;   // A packet socket, which also keeps the hidden namespace alive.
  SharedFd sockets;  // An XSKMAP, by number.
  SharedFd exits;    // A DEVMAP_HASH of the real interfaces, by entrance.
  SharedFd watch;    // Of the sockets, by number.
  XB_WIRE_FIELDS(id, clients_network, sender, sockets, exits, watch)

 private:
  [[nodiscard]] Result<std::shared_ptr<NetworkNamespace>> hidden_network() const;
  [[nodiscard]] Result<> create_pair(u32 stand_in, const std::string& name) const;
};

}  // namespace xb::broker
