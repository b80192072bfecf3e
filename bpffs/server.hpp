#pragma once

#include <memory>
#include <string>

#include "base/channel.hpp"

namespace xb::bpffs {

// The file system, served by a thread of the supervisor so that it outlives any broker.
class Server {
 public:
  // Mounts at `mount_point`. The caller's mount namespace is its own, shared only with the broker.
  static Result<std::unique_ptr<Server>> start(const std::string& mount_point);
  // Unmounts.
  ~Server();

  // A channel for a new broker, which takes the place of the previous one.
  Result<Channel> connect();
};

}  // namespace xb::bpffs
