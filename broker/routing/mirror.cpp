#include "broker/routing/mirror.hpp"

#include <linux/if.h>
#include <linux/netconf.h>
#include <linux/nexthop.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>

#include <thread>

#include "base/log.hpp"

namespace xb::broker {
namespace {

constexpr u32 kMirroredGroups[] = {
    RTNLGRP_LINK,      RTNLGRP_NEIGH,        RTNLGRP_NEXTHOP,      RTNLGRP_IPV4_IFADDR,
    RTNLGRP_IPV4_RULE, RTNLGRP_IPV4_ROUTE,   RTNLGRP_IPV4_NETCONF, RTNLGRP_IPV6_IFADDR,
    RTNLGRP_IPV6_RULE, RTNLGRP_IPV6_NETCONF, RTNLGRP_IPV6_ROUTE,
};
// Room for some 50,000 notifications, as from a routing daemon while we rebuild.
constexpr int kMirrorEventBufferSize = 32 << 20;
constexpr int kRetryPauseMs = 5000;
constexpr std::chrono::milliseconds kMultipathCheckInterval{1000};

// The kernel announces a change before it flushes the routes that depend on it, and a dump of
// routes waits for no lock. This request changes nothing, but waits for the change to finish.
Result<> wait_for_kernel(RouteSocket& socket) {
  constexpr int kLoopbackIndex = 1;
  return socket.request({RTM_SETLINK, 0, ifinfomsg{.ifi_index = kLoopbackIndex}});
}

}  // namespace

Result<std::shared_ptr<Mirror>> Mirror::start(DataplaneLink& dataplane,
                                              std::shared_ptr<NetworkNamespace> network) {
  RouteSocket events = TRY(network->open_route_socket());
  TRY(events.subscribe(kMirroredGroups, kMirrorEventBufferSize));
  auto mirror = std::make_shared<Mirror>(dataplane, std::move(network), std::move(events),
                                         TRY(owned(::eventfd(0, EFD_CLOEXEC), "eventfd")));
  std::thread([mirror] { mirror->follow(); }).detach();
  return mirror;
}

void Mirror::follow() {
  pollfd inputs[] = {{stop_signal_.get(), POLLIN}, {events_.fd(), POLLIN}};
  while (inputs[0].revents == 0) {
    if (const auto current = catch_up()) {
      ::poll(inputs, std::size(inputs),
             tend_multipath_routes() ? kMultipathCheckInterval.count() : -1);
    } else {
      log::error("cannot mirror the routes of network namespace {}: {}", network_->id(),
                 current.error().text());
      ::poll(inputs, 1, kRetryPauseMs);
    }
  }
}

bool Mirror::tend_multipath_routes() {
  const std::lock_guard lock(updating_);
  if (!contents_ || contents_->routes.multipath_hops().empty()) return false;
  // Not at once: whoever has added a route may be about to add its neighbours.
  const auto now = std::chrono::steady_clock::now();
  if (!next_resolution_ || now >= *next_resolution_) {
    if (next_resolution_)
      (void)multipath_.resolve_unknown(contents_->routes.multipath_hops(), contents_->tables);
    next_resolution_ = now + kMultipathCheckInterval;
  }
  return true;
}

Result<> Mirror::catch_up() {
  const std::lock_guard lock(updating_);
  TRY(read_changes());
  if (contents_->routes.multipath_hops().empty()) return {};
  return multipath_.copy_hash_settings(contents_->tables);
}

Result<> Mirror::read_changes() {
  if (!events_.read_events([this](const NetlinkMessage& event) { on_event(event); })) {
    needs_rebuild_ = true;
    link_states_.clear();
  }
  if (!links_changed_ && !needs_rebuild_) return {};

  RouteSocket socket = TRY(network_->open_route_socket());
  // Even before a rebuild, which is slow: it stops forwarding to an interface that is down.
  if (std::exchange(links_changed_, false) && contents_ && !contents_->links.reload(socket)) {
    needs_rebuild_ = true;
  }
  if (!needs_rebuild_) return {};
  auto rebuilt = rebuild(socket);
  // No answer is better than a wrong one.
  if (!rebuilt) std::ignore = send({});
  return rebuilt;
}

void Mirror::on_event(const NetlinkMessage& event) {
  switch (event.type()) {
    case RTM_NEWROUTE:
    case RTM_DELROUTE:
      needs_rebuild_ = needs_rebuild_ || !contents_->routes.apply(event);
      break;
    case RTM_NEWNEIGH:
    case RTM_DELNEIGH:
      if (contents_) mirror_neighbour(contents_->tables, event);
      break;
    default:
      links_changed_ = true;
      if (contents_ && silently_changes_routes(event)) needs_rebuild_ = true;
  }
}

bool Mirror::silently_changes_routes(const NetlinkMessage& event) {
  const RouteMirror& routes = contents_->routes;
  if (const auto interface = parse_interface(event)) {
    const bool is_gone = event.type() == RTM_DELLINK;
    const u32 state = interface->flags & (IFF_UP | IFF_RUNNING | IFF_LOWER_UP);
    const auto [known, is_new] = link_states_.try_emplace(interface->index, state);
    const bool has_changed = is_gone || is_new || std::exchange(known->second, state) != state;
    if (is_gone) link_states_.erase(known);
    return has_changed && routes.may_use_interface(interface->index);
  }
  switch (event.type()) {
    case RTM_NEWADDR:
      return routes.may_have_dead_hops();
    case RTM_DELADDR: {
      const ifaddrmsg address = event.fixed<ifaddrmsg>().value_or(ifaddrmsg{});
      return address.ifa_family == AF_INET || address.ifa_scope != RT_SCOPE_LINK;
    }
    case RTM_NEWNEXTHOP:
    case RTM_DELNEXTHOP:
      return routes.may_use_nexthop(event.attributes<nhmsg>().value<u32>(NHA_ID).value_or(0));
    case RTM_NEWNETCONF: {
      // A new interface reports all its settings at once.
      const Attributes settings = event.attributes<netconfmsg>();
      return settings.has(NETCONFA_IGNORE_ROUTES_WITH_LINKDOWN) &&
             !settings.has(NETCONFA_FORWARDING);
    }
    default:
      return false;
  }
}

Result<> Mirror::rebuild(RouteSocket& socket) {
  auto fresh = std::make_unique<Contents>(TRY(FibTables::create()));
  TRY(wait_for_kernel(socket));
  TRY(fresh->links.reload(socket));
  TRY(socket.request({RTM_GETNEIGH, NLM_F_DUMP, ndmsg{}}, [&](const NetlinkMessage& neighbour) {
    mirror_neighbour(fresh->tables, neighbour);
  }));
  Result<> routes_fit;
  TRY(socket.request({RTM_GETROUTE, NLM_F_DUMP, rtmsg{}}, [&](const NetlinkMessage& route) {
    if (routes_fit) routes_fit = fresh->routes.apply(route);
  }));
  TRY(routes_fit);
  if (!fresh->routes.multipath_hops().empty()) TRY(multipath_.copy_hash_settings(fresh->tables));

  TRY(send(fresh->tables.for_dataplane()));
  contents_ = std::move(fresh);
  needs_rebuild_ = false;
  is_built_ = true;
  return {};
}

void Mirror::resync() {
  const std::lock_guard lock(sending_);
  // A new broker's dataplane keeps the predecessor's tables until ours are built.
  if (sent_.empty()) return;
  if (const auto sent = send_current(); !sent) {
    log::error("cannot give the dataplane its routes: {}", sent.error().text());
  }
}

void Mirror::stop() {
  ::eventfd_write(stop_signal_.get(), 1);
  const std::lock_guard lock(sending_);
  is_stopped_ = true;
  sent_.clear();
  std::ignore = send_current();
}

Result<> Mirror::send(std::vector<protocol::LoadMap> tables) {
  const std::lock_guard lock(sending_);
  if (is_stopped_) return {};
  sent_ = std::move(tables);
  return send_current();
}

Result<> Mirror::send_current() {
  const auto sent =
      dataplane_.call(protocol::ObjectRequest(protocol::LoadNetwork{network_->id(), sent_}));
  // The next dataplane gets it by `resync`.
  return sent || sent.error().code == EPIPE ? Result<>{} : fail(sent.error());
}

}  // namespace xb::broker
