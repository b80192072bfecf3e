#pragma once

#include "broker/broker.hpp"

namespace xb::broker {

// Answers HTTP's "GET /metrics" for ever.
void serve_metrics(Broker& broker, const SharedFd& listening);

}  // namespace xb::broker
