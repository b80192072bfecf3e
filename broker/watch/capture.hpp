#pragma once

#include "broker/broker.hpp"
#include "broker/control/requests.hpp"

namespace xb::broker {

// Starts a capture, and returns a socket. Closing that ends the capture; if we close our end, the
// dataplane has restarted and the capture must be asked for again.
Result<SharedFd> start_capture(Broker& broker, const control::Capture& request);

}  // namespace xb::broker
