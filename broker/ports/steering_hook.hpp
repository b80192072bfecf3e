#pragma once

#include "broker/ports/lifeline.hpp"

namespace xb::broker {

// Our program in an interface's XDP hook, which sends each frame to the AF_XDP socket of its queue
// and drops it if there is none. It stays for as long as its link does, also when the interface
// moves to another namespace.
struct SteeringHook {
  // For all the slaves of a bond together: as many as one message has room for.
  static constexpr u32 kMaxSlaveQueues = 250;

  // What every steering program is built with.
  struct Parts {
    Lifeline& lifeline;
    u64 return_tag = 0;  // See PassDevice.
  };

  // What the kernel says of the link.
  struct Place {
    u32 ifindex = 0;     // In whichever namespace. 0 once the interface or the link has gone.
    u32 program_id = 0;  // The kernel's, which no other interface has.
  };

  // Takes the hook, in native mode if the driver has one. With `any_mode`, a driver that refuses
  // leads to generic mode too. Every frame passes until `engage` is called with the returned
  // switch: a change of program instead would take the link down on some NICs.
  Result<Fd> install(const InterfaceRef& interface, const Interface& details, const Parts& parts,
                     bool any_mode);
  static Result<> engage(const Fd& engaged);
  // Atomically. The driver judges it anew.
  Result<> replace_program(const InterfaceRef& interface, const Interface& details,
                           const Parts& parts, bool with_frags);

  // Sockets have positions, in the order of their interfaces and queues. The entry goes by itself
  // when the socket closes.
  Result<> add_socket(u32 position, const protocol::XskBinding& binding, int socket) const;
  void remove_socket(u32 position, const protocol::XskBinding& binding) const;
  [[nodiscard]] Result<Place> place() const;
  void remove() const;
  // See protocol::TagPrefix.
  [[nodiscard]] bool adds_tag_prefixes(const Interface& details) const {
    return mode == Steering::native && details.kind == "veth";
  }
  [[nodiscard]] bool has_its_maps() const { return sockets && (first_positions || !has_slaves); }

  Steering mode = Steering::native;
  bool has_frags = false;
  SharedFd link;
  SharedFd sockets;
  // The driver runs the program on its slaves. A map then has the position of each one's queue 0.
  bool has_slaves = false;
  SharedFd first_positions;
  XB_WIRE_FIELDS(mode, has_frags, link, sockets, has_slaves, first_positions)
};

// By netlink, and so without a link. -1 detaches. A refusal has the driver's own words.
Result<> set_kernel_xdp(const InterfaceRef& interface, int program, u32 flags);

// Whether a program on the kernel's XDP hook is a SteeringHook's. What the kernel has reported can
// be older than a detach, so a program that has gone counts as one.
bool may_be_steering_program(u32 kernel_program_id);

}  // namespace xb::broker
