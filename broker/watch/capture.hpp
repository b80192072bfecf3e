#pragma once

#include "broker/common/turns.hpp"
#include "broker/network/networks.hpp"
#include "broker/ports/ports.hpp"
#include "protocol/control.hpp"

namespace xb::broker {

// Serves `xdp-broker capture`.
class Captures {
 public:
  Captures(Networks& networks, DataplaneLink& dataplane, Ports& ports)
      : networks_(networks), dataplane_(dataplane), ports_(ports) {}

  // Returns a socket. Closing that ends the capture; if we close our end, the dataplane has
  // restarted and the capture must be asked for again.
  Result<SharedFd> start(const control::Capture& request);

 private:
  // Where a capture's frames come from.
  struct Source {
    pid_t dataplane = 0;
    std::optional<u32> port;
  };

  void follow(const InterfaceRef& interface, const SharedFd& memory, const Channel& reader,
              Source source);

  Networks& networks_;
  DataplaneLink& dataplane_;
  Ports& ports_;
  Turns<std::pair<u64, u32>> interfaces_;  // A port feeds one capture at a time.
};

}  // namespace xb::broker
