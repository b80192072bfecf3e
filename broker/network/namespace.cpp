#include "broker/network/namespace.hpp"

#include <linux/net_namespace.h>
#include <net/if.h>
#include <sched.h>
#include <sys/stat.h>

#include <cstdlib>

#include "base/files.hpp"
#include "base/log.hpp"
#include "base/scope_guard.hpp"

namespace xb::broker {
namespace {

NetlinkRequest link_query(u32 index, u16 flags = 0) {
  NetlinkRequest request(RTM_GETLINK, flags, ifinfomsg{.ifi_index = static_cast<int>(index)});
  request.put_value<u32>(IFLA_EXT_MASK, RTEXT_FILTER_SKIP_STATS);
  return request;
}

}  // namespace

Result<u64> namespace_id(int namespace_fd) {
  struct stat status {};
  TRY(checked(::fstat(namespace_fd, &status), "identify a namespace"));
  return status.st_ino;
}

Result<std::shared_ptr<NetworkNamespace>> NetworkNamespace::open(const SharedFd& fd) {
  return std::make_shared<NetworkNamespace>(TRY(namespace_id(fd->get())), fd);
}

Result<> NetworkNamespace::run_inside(const std::function<Result<>()>& work) const {
  const Fd home = TRY(open_file("/proc/thread-self/ns/net", O_RDONLY));
  if (TRY(namespace_id(home.get())) == id_) return work();
  TRY(checked(::setns(fd_->get(), CLONE_NEWNET), "enter a network namespace"));
  const ScopeGuard go_home([&] {
    if (::setns(home.get(), CLONE_NEWNET) == 0) return;
    // The thread would serve others from within a client's namespace. A new broker is safer.
    log::error("cannot return to our own network namespace: {}", Error{errno}.text());
    std::abort();
  });
  return work();
}

Result<RouteSocket> NetworkNamespace::open_route_socket(int protocol) const {
  std::optional<RouteSocket> socket;
  TRY(run_inside([&]() -> Result<> {
    socket = TRY(RouteSocket::open(protocol));
    return {};
  }));
  return std::move(*socket);
}

Result<> NetworkNamespace::request(const NetlinkRequest& request,
                                   const OnNetlinkMessage& on_reply) const {
  return TRY(open_route_socket()).request(request, on_reply);
}

Result<Interface> NetworkNamespace::interface(u32 index) const {
  if (static_cast<i32>(index) <= 0) return fail(ENODEV);
  return query_one(link_query(index));
}

Result<Interface> NetworkNamespace::interface_named(const std::string& name) const {
  NetlinkRequest request = link_query(0);
  request.put(name.size() < IFNAMSIZ ? IFLA_IFNAME : IFLA_ALT_IFNAME, name);
  return query_one(request);
}

Result<std::vector<Interface>> NetworkNamespace::interfaces() const {
  return query(link_query(0, NLM_F_DUMP));
}

std::optional<i32> NetworkNamespace::netnsid_of(int namespace_fd) const {
  NetlinkRequest question(RTM_GETNSID, 0, rtgenmsg{});
  question.put_value(NETNSA_FD, namespace_fd);
  std::optional<i32> netnsid;
  const auto asked = request(question, [&](const NetlinkMessage& reply) {
    netnsid = reply.attributes<rtgenmsg>().value<i32>(NETNSA_NSID);
  });
  return asked && netnsid != NETNSA_NSID_NOT_ASSIGNED ? netnsid : std::nullopt;
}

Result<std::vector<Interface>> NetworkNamespace::query(const NetlinkRequest& question) const {
  std::vector<Interface> found;
  TRY(request(question, [&](const NetlinkMessage& reply) {
    if (auto interface = parse_interface(reply)) found.push_back(std::move(*interface));
  }));
  return found;
}

Result<Interface> NetworkNamespace::query_one(const NetlinkRequest& question) const {
  std::vector<Interface> found = TRY(query(question));
  if (found.empty()) return fail(ENODEV);
  return std::move(found.front());
}

}  // namespace xb::broker
