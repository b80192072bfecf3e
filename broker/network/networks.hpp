#pragma once

#include "broker/broker.hpp"
#include "broker/client/client.hpp"
#include "broker/network/namespace.hpp"

namespace xb::broker {

// The network namespaces in use: one object for each, for as long as anything holds it. Watches
// their interfaces, and tells Attachments and Ports what changes or goes.
class Networks {
 public:
  explicit Networks(Broker& broker);

  Result<std::shared_ptr<NetworkNamespace>> of_client(const Client& client);
  Result<std::shared_ptr<NetworkNamespace>> of_fd(const SharedFd& namespace_fd);

  // From now on, mirror what fib_lookup and check_mtu need of every namespace in use. Returns once
  // the dataplane has it, as `of_client` and `of_fd` do from then on.
  Result<> start_mirroring();
  // Tells a new dataplane of the mirrors.
  void resync();
};

}  // namespace xb::broker
