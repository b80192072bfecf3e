#include "broker/network/networks.hpp"

#include <sys/epoll.h>
#include <sys/eventfd.h>

#include <chrono>
#include <set>

#include "base/files.hpp"
#include "base/log.hpp"
#include "broker/network/holders.hpp"

namespace xb::broker {
namespace {

// Nothing tells us when the last user of a namespace leaves, since we keep it alive ourselves.
constexpr std::chrono::milliseconds kHolderCheckInterval{200};

constexpr int kLinkEventBufferSize = 1 << 20;
constexpr u32 kLinkGroups[] = {RTNLGRP_LINK};

Result<> wait_for_input(int epoll, int fd, u64 network_id) {
  epoll_event interest = {.events = EPOLLIN, .data = {.u64 = network_id}};
  TRY(checked(::epoll_ctl(epoll, EPOLL_CTL_ADD, fd, &interest), "watch a network namespace"));
  return {};
}

}  // namespace

struct Networks::Watch {
  Watch(const NetworkNamespace& watched, RouteSocket events)
      : network(watched), link_events(std::move(events)) {}

  NetworkNamespace network;
  RouteSocket link_events;
  std::set<u32> interfaces;
  std::optional<NamespaceHolder> holder;
  std::atomic<bool> is_released = false;  // A client's map may hold it for longer.

  // A reference to the namespace keeps its watch alive.
  static std::shared_ptr<NetworkNamespace> network_of(const std::shared_ptr<Watch>& watch) {
    return {watch, &watch->network};
  }
};

Networks::Networks(const DataplaneLink& dataplane)
    : dataplane_(dataplane),
      epoll_(::epoll_create1(EPOLL_CLOEXEC)),
      wake_up_(::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) {}

Result<std::shared_ptr<NetworkNamespace>> Networks::of_client(const Client& client) {
  return of_fd(share(TRY(client.open_proc("ns/net", O_RDONLY))));
}

Result<std::shared_ptr<NetworkNamespace>> Networks::of_fd(const SharedFd& namespace_fd) {
  if (!namespace_fd) return fail(ESTALE);  // A record's, which has gone.
  auto network = Watch::network_of(TRY(watch(namespace_fd)));
  used(network);
  return network;
}

std::vector<std::shared_ptr<NetworkNamespace>> Networks::all() const {
  std::vector<std::shared_ptr<NetworkNamespace>> networks;
  for (const auto& watch : watches()) {
    if (!watch->is_released) networks.push_back(Watch::network_of(watch));
  }
  return networks;
}

Result<std::shared_ptr<Networks::Watch>> Networks::watch(const SharedFd& namespace_fd) {
  const u64 id = TRY(namespace_id(namespace_fd->get()));
  const std::lock_guard lock(mutex_);
  if (auto known = watches_[id].lock(); known && !known->is_released) return known;
  std::erase_if(watches_, [](const auto& entry) { return entry.second.expired(); });

  const NetworkNamespace network(id, namespace_fd);
  auto watch = std::make_shared<Watch>(network, TRY(network.open_route_socket()));
  TRY(watch->link_events.subscribe(kLinkGroups, kLinkEventBufferSize));
  for (const Interface& interface : TRY(network.interfaces())) {
    watch->interfaces.insert(interface.index);
  }
  TRY(wait_for_input(epoll_.get(), watch->link_events.fd(), id));
  watches_[id] = watch;
  ::eventfd_write(wake_up_.get(), 1);
  return watch;
}

std::vector<std::shared_ptr<Networks::Watch>> Networks::watches() const {
  const std::lock_guard lock(mutex_);
  std::vector<std::shared_ptr<Watch>> live;
  for (const auto& entry : watches_) {
    if (auto watch = entry.second.lock()) live.push_back(std::move(watch));
  }
  return live;
}

Result<> Networks::watch_forever() {
  own_network_id_ = TRY(namespace_id(TRY(open_file("/proc/thread-self/ns/net", O_RDONLY)).get()));
  TRY(wait_for_input(epoll_.get(), wake_up_.get(), 0));
  using Clock = std::chrono::steady_clock;
  for (auto next_check = Clock::now() + kHolderCheckInterval;;) {
    const int timeout_ms = watches().empty() ? -1 : kHolderCheckInterval.count();
    epoll_event ready{};
    ::epoll_wait(epoll_.get(), &ready, 1, timeout_ms);
    eventfd_t ignored = 0;
    ::eventfd_read(wake_up_.get(), &ignored);
    catch_up();

    if (Clock::now() < next_check) continue;
    for (const auto& watch : watches()) release_if_abandoned(watch);
    next_check = Clock::now() + kHolderCheckInterval / 2;
  }
}

void Networks::catch_up() {
  const std::lock_guard lock(handling_events_);
  const std::vector<std::shared_ptr<Watch>> live = watches();
  std::vector<epoll_event> ready(live.size() + 1);
  ready.resize(std::max(0, ::epoll_wait(epoll_.get(), ready.data(), ready.size(), 0)));
  for (const epoll_event& event : ready) {
    for (const auto& watch : live) {
      if (watch->network.id() == event.data.u64) read_events(watch);
    }
  }
}

void Networks::read_events(const std::shared_ptr<Watch>& watch) {
  const auto read = watch->link_events.read_events(
      [&](const NetlinkMessage& event) { on_link_event(watch, event); });
  if (!read) recover_lost_events(watch);
}

void Networks::on_link_event(const std::shared_ptr<Watch>& watch, const NetlinkMessage& event) {
  const auto changed = parse_interface(event);
  if (!changed) return;
  const InterfaceRef interface = {Watch::network_of(watch), changed->index};
  if (event.type() == RTM_DELLINK) {
    on_gone(watch, interface.index);
  } else {
    watch->interfaces.insert(interface.index);
    interface_changed(interface);
  }
}

void Networks::recover_lost_events(const std::shared_ptr<Watch>& watch) {
  const auto present = watch->network.interfaces();
  if (!present) {
    log::error("lost track of a namespace's interfaces: {}", present.error().text());
    return;
  }
  std::set<u32> gone = watch->interfaces;
  for (const Interface& interface : *present) {
    gone.erase(interface.index);
    watch->interfaces.insert(interface.index);
    interface_changed({Watch::network_of(watch), interface.index});
  }
  for (const u32 index : gone) on_gone(watch, index);
}

void Networks::on_gone(const std::shared_ptr<Watch>& watch, u32 index) {
  watch->interfaces.erase(index);
  interface_gone({Watch::network_of(watch), index});
}

void Networks::release_if_abandoned(const std::shared_ptr<Watch>& watch) {
  const u64 id = watch->network.id();
  if (id == own_network_id_ || watch->is_released) return;
  if (watch->holder && watch->holder->still_holds()) return;
  // One search can miss a holder that forks and exits just then.
  for (int search = 0; search < 2; ++search) {
    watch->holder = find_namespace_holder(
        dataplane_.own_processes(),
        [&](const NamespaceHolder& holder) { return holder.network_id == id; });
    if (watch->holder) return;
  }

  log::info("releasing network namespace {}, which nothing else holds", id);
  const std::lock_guard lock(handling_events_);
  while (!watch->interfaces.empty()) on_gone(watch, *watch->interfaces.begin());
  watch->is_released = true;
  ::epoll_ctl(epoll_.get(), EPOLL_CTL_DEL, watch->link_events.fd(), nullptr);
  abandoned(id);
}

}  // namespace xb::broker
