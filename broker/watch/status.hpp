#pragma once

#include "broker/broker.hpp"

namespace xb::broker {

// What `xdp-broker status --json` prints. docs/commands.md lists the fields.
std::string describe_status(Broker& broker);

}  // namespace xb::broker
