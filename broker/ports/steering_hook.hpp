#pragma once

#include "broker/ports/port.hpp"

namespace xb::broker {

// Our program in an interface's XDP hook, which sends each frame to the AF_XDP socket of its queue.
// It stays for as long as its link does, so the vault keeps it across restarts.
struct SteeringHook {
  struct Behaviour {
    bool has_frags = false;
    bool fail_open = false;  // For a queue without a socket.
    u64 return_tag = 0;      // See StackHook.
  };

  // Takes the hook with a program that passes every frame, in native mode if the driver has one.
  // With `any_mode`, a driver that refuses it leads to generic mode too.
  static Result<SteeringHook> install(const InterfaceRef& interface, const Interface& details,
                                      bool has_frags, bool any_mode);

  // Starts steering, or changes how, atomically.
  Result<> engage(const Behaviour& behaviour);
  // The entry goes by itself when the socket closes.
  Result<> add_socket(u32 queue, int socket) const;
  void remove() const;

  Steering mode = Steering::native;
  bool has_frags = false;
  bool is_veth = false;
  SharedFd link;
  SharedFd sockets;
  XB_WIRE_FIELDS(mode, has_frags, is_veth, link, sockets)
};

// Whether a program on the kernel's XDP hook is a SteeringHook's. What the kernel has reported can
// be older than a detach, so a program that has gone counts as one.
bool may_be_steering_program(u32 kernel_program_id);

}  // namespace xb::broker
