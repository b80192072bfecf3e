#pragma once

#include <memory>
#include <string>
#include <thread>

#include "base/channel.hpp"
#include "bpffs/saved_state.hpp"

namespace xb::bpffs {

class Service;

// The file system, served by a thread of the supervisor so that it outlives any broker. That
// process must not open files on it: killed at that moment, it would wait for itself for ever.
class Server {
 public:
  // Mounts at `mount_point`. The caller's mount namespace is its own, shared only with the broker.
  static Result<std::unique_ptr<Server>> start(const std::string& mount_point, SavedState saved);
  // Unmounts. Clients' requests then wait for a successor, as long as the connections are held.
  ~Server();

  // A channel for a new broker, which takes the place of the previous one.
  Result<Channel> connect();

 private:
  Server() = default;

  std::string mount_point_;
  Channel new_brokers_;
  std::unique_ptr<Service> service_;
  std::thread thread_;
};

}  // namespace xb::bpffs
