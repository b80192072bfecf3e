#pragma once

#include <functional>
#include <memory>
#include <string>

#include "base/wire.hpp"
#include "broker/network/interface.hpp"
#include "broker/network/rtnetlink.hpp"

namespace xb::broker {

// The inode number of a namespace, which names it while it lives.
Result<u64> namespace_id(int namespace_fd);

// A network namespace that we hold open. Get it from Networks to have it watched.
class NetworkNamespace {
 public:
  static Result<std::shared_ptr<NetworkNamespace>> open(const SharedFd& fd);
  NetworkNamespace(u64 id, SharedFd fd) : id_(id), fd_(std::move(fd)) {}

  virtual ~NetworkNamespace() = default;

  // Its inode number.
  [[nodiscard]] u64 id() const { return id_; }
  [[nodiscard]] const SharedFd& fd() const { return fd_; }

  // Runs `work` on the calling thread, inside the namespace.
  Result<> run_inside(const std::function<Result<>()>& work) const;
  [[nodiscard]] Result<RouteSocket> open_route_socket(int protocol = NETLINK_ROUTE) const;
  // As RouteSocket::request, with our privilege.
  Result<> request(const NetlinkRequest& request,
                   const std::function<void(const NetlinkMessage&)>& on_reply = {}) const;

  // These give ENODEV if there is none.
  [[nodiscard]] virtual Result<Interface> interface(u32 index) const;
  [[nodiscard]] Result<Interface> interface_named(const std::string& name) const;
  [[nodiscard]] Result<std::vector<Interface>> interfaces() const;

  // The netnsid by which this namespace knows another, if it has given it one.
  [[nodiscard]] std::optional<i32> netnsid_of(int namespace_fd) const;

 private:
  [[nodiscard]] Result<std::vector<Interface>> query(const NetlinkRequest& request) const;
  [[nodiscard]] Result<Interface> query_one(const NetlinkRequest& request) const;

  u64 id_;
  SharedFd fd_;
};

// An ifindex means something only within its namespace.
struct InterfaceRef {
  std::shared_ptr<NetworkNamespace> network;
  u32 index = 0;

  [[nodiscard]] std::pair<u64, u32> key() const { return {network->id(), index}; }
};

// The index of the interface that is wanted, or ENODEV if that namespace does not have it.
using FindInterface = std::function<Result<u32>(const NetworkNamespace&)>;

// Where namespaces come from.
class NamespaceSource {
 public:
  virtual ~NamespaceSource() = default;
  virtual Result<std::shared_ptr<NetworkNamespace>> of_fd(const SharedFd& namespace_fd) = 0;
  // Returns once every change to an interface so far has been acted on. Hold no lock across it.
  virtual void catch_up() = 0;
};

}  // namespace xb::broker
