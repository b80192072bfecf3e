#pragma once

#include "broker/ports/port.hpp"

namespace xb::broker {

// Makes interfaces run programs. A failure's `why` suits an extended ACK.
class Forwarding {
 public:
  virtual ~Forwarding() = default;

  // Runs a published program on the interface, in place of any other. Returns once it is live and
  // the other has stopped. On failure nothing changes. The driver's reasons to refuse a program
  // apply unless the client asked for `generic` mode.
  virtual Result<protocol::PortId> attach(const InterfaceRef& interface, const PortProgram& program,
                                          bool generic) = 0;
  // Leaves the interface as we found it.
  virtual void detach(protocol::PortId port) = 0;
  // Names the program of a restored port, and returns its interface. The first resync closes those
  // that nobody reclaimed. ENODEV if there is no such port.
  virtual Result<InterfaceRef> reclaim(protocol::PortId port, const PortProgram& program) = 0;

  // Looks for the interfaces of the ports that are astray. One that has been deleted must be
  // detached.
  virtual std::vector<Whereabouts> follow_strays() = 0;
};

}  // namespace xb::broker
