#pragma once

#include "broker/broker.hpp"

namespace xb::broker {

// Takes containers' seccomp listeners from their runtime, by the OCI listenerPath protocol, and
// gives each container a bpffs of its own. Never returns.
void serve_oci_runtimes(Broker& broker, const SharedFd& listening);

}  // namespace xb::broker
