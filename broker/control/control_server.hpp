#pragma once

#include "broker/broker.hpp"

namespace xb::broker {

// Answers the xdp-broker command. Returns only on failure: after `stop` the supervisor ends us.
Result<> serve_control_socket(Broker& broker, Fd socket);

}  // namespace xb::broker
