#pragma once

#include <array>
#include <atomic>
#include <map>
#include <mutex>

#include "broker/broker.hpp"
#include "broker/client/client.hpp"
#include "broker/network/namespace.hpp"

namespace xb::broker {

class Mirror;

// The network namespaces in use: one object for each, for as long as anything holds it. Watches
// their interfaces, and tells Attachments and Ports what changes or goes.
class Networks {
 public:
  explicit Networks(Broker& broker);
  // Starts watching. Ports and attachments are restored by then.
  Result<> start();

  Result<std::shared_ptr<NetworkNamespace>> of_client(const Client& client);
  Result<std::shared_ptr<NetworkNamespace>> of_fd(const SharedFd& namespace_fd);
  [[nodiscard]] std::vector<std::shared_ptr<NetworkNamespace>> all() const;

  // Returns once every change to an interface so far has been acted on. Hold no lock across it.
  void catch_up();

  // From now on, mirror what fib_lookup and check_mtu need of every namespace in use. Returns once
  // the dataplane has it, as `of_client` and `of_fd` do from then on.
  Result<> start_mirroring();
  // The client's namespace, once its mirror shows every change so far. Null if we mirror nothing.
  Result<std::shared_ptr<NetworkNamespace>> mirrored_for(const Client& client);
  // Tells a new dataplane of the mirrors.
  void resync();

 private:
  struct Watch;

  Result<std::shared_ptr<Watch>> watch(const SharedFd& namespace_fd);
  [[nodiscard]] std::vector<std::shared_ptr<Watch>> watches() const;
  Result<std::shared_ptr<Mirror>> mirror_of(const std::shared_ptr<NetworkNamespace>& network);
  void watch_forever();
  void read_events(const std::shared_ptr<Watch>& watch);
  void on_link_event(const std::shared_ptr<Watch>& watch, const NetlinkMessage& event);
  void recover_lost_events(const std::shared_ptr<Watch>& watch);
  void on_gone(const std::shared_ptr<Watch>& watch, u32 index, const InterfaceRef& moved_to = {});
  InterfaceRef destination_of(const InterfaceRef& interface, const NetlinkMessage& removal);
  void release_if_abandoned(const std::shared_ptr<Watch>& watch);
  [[nodiscard]] std::array<pid_t, 3> own_processes() const;

  Broker& broker_;
  Fd epoll_;
  Fd wake_up_;
  u64 own_network_id_ = 0;
  std::mutex handling_events_;  // Taken before the locks of Attachments and Ports.
  mutable std::mutex mutex_;    // Taken after them.
  std::map<u64, std::weak_ptr<Watch>> watches_;
  std::atomic<bool> is_mirroring_ = false;
  std::map<u64, std::shared_ptr<Mirror>> mirrors_;  // Each until its namespace is abandoned.
};

}  // namespace xb::broker
