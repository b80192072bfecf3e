#pragma once

#include <map>

#include "broker/client/client.hpp"
#include "broker/network/namespace.hpp"
#include "broker/peers/dataplane_link.hpp"

namespace xb::broker {

// The network namespaces in use: one object for each, for as long as anything holds it. Watches
// their interfaces.
class Networks final : public NamespaceSource {
 public:
  explicit Networks(const DataplaneLink& dataplane);

  // The listeners' parts are restored by then.
  Result<> watch_forever();

  Result<std::shared_ptr<NetworkNamespace>> of_client(const Client& client);
  Result<std::shared_ptr<NetworkNamespace>> of_fd(const SharedFd& namespace_fd) override;
  [[nodiscard]] std::vector<std::shared_ptr<NetworkNamespace>> all() const;
  void catch_up() override;

  Event<const std::shared_ptr<NetworkNamespace>&> used;  // Before of_fd() returns it.
  Event<const InterfaceRef&> interface_changed;
  Event<const InterfaceRef&> interface_gone;  // It has been deleted, or has moved.
  Event<u64> abandoned;                       // After its interfaces have gone.

 private:
  struct Watch;

  Result<std::shared_ptr<Watch>> watch(const SharedFd& namespace_fd);
  [[nodiscard]] std::vector<std::shared_ptr<Watch>> watches() const;

  void read_events(const std::shared_ptr<Watch>& watch);
  void on_link_event(const std::shared_ptr<Watch>& watch, const NetlinkMessage& event);
  void recover_lost_events(const std::shared_ptr<Watch>& watch);
  void on_gone(const std::shared_ptr<Watch>& watch, u32 index);
  void release_if_abandoned(const std::shared_ptr<Watch>& watch);

  const DataplaneLink& dataplane_;
  Fd epoll_;
  Fd wake_up_;
  u64 own_network_id_ = 0;
  Mutex handling_events_{Rank::network_events};
  mutable Mutex mutex_{Rank::table};
  std::map<u64, std::weak_ptr<Watch>> watches_;
};

}  // namespace xb::broker
