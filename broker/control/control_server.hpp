#pragma once

#include "broker/broker.hpp"

namespace xb::broker {

// Answers the xdp-broker command. After `stop`, or SIGTERM, it ends the process.
Result<> serve_control_socket(Broker& broker, Fd socket);

}  // namespace xb::broker
