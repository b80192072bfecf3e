#pragma once

#include <atomic>
#include <chrono>
#include <map>

#include "broker/network/namespace.hpp"
#include "broker/peers/dataplane_link.hpp"
#include "broker/routing/links.hpp"
#include "broker/routing/multipath.hpp"
#include "broker/routing/routes.hpp"
#include "protocol/objects.hpp"

namespace xb::broker {

// Keeps one namespace's interfaces, neighbours, rules and routes in the dataplane, on a thread of
// its own. Most changes go into the tables in place. Where the kernel may have changed routes
// without a word, it builds new tables and swaps them in.
class Mirror {
 public:
  static Result<std::shared_ptr<Mirror>> start(DataplaneLink& dataplane,
                                               std::shared_ptr<NetworkNamespace> network);
  Mirror(DataplaneLink& dataplane, std::shared_ptr<NetworkNamespace> network, RouteSocket events,
         Fd stop_signal)
      : dataplane_(dataplane),
        network_(std::move(network)),
        stop_signal_(std::move(stop_signal)),
        events_(std::move(events)) {}

  // Returns once the dataplane sees every change so far.
  Result<> catch_up();
  Result<> wait_until_built() { return is_built_ ? Result<>{} : catch_up(); }
  // Tells a new dataplane.
  void resync();
  // Takes it out of the dataplane, and lets go of the namespace.
  void stop();

 private:
  struct Contents {
    explicit Contents(FibTables created) : tables(std::move(created)) {}

    FibTables tables;
    LinkMirror links{tables};
    RouteMirror routes{tables};
  };

  void follow();
  Result<> read_changes();
  // Returns whether there are such routes.
  bool tend_multipath_routes();
  void on_event(const NetlinkMessage& event);
  [[nodiscard]] bool silently_changes_routes(const NetlinkMessage& event);
  Result<> rebuild(RouteSocket& socket);
  Result<> send(std::vector<protocol::LoadMap> tables);
  Result<> send_current();

  DataplaneLink& dataplane_;
  std::shared_ptr<NetworkNamespace> network_;
  Fd stop_signal_;
  std::atomic<bool> is_built_ = false;

  Mutex updating_{Rank::route_updates};
  RouteSocket events_;
  std::unique_ptr<Contents> contents_;
  Multipath multipath_{network_};
  std::optional<std::chrono::steady_clock::time_point> next_resolution_;
  std::map<u32, u32> link_states_;
  bool links_changed_ = false;
  bool needs_rebuild_ = true;

  Mutex sending_{Rank::sending};
  std::vector<protocol::LoadMap> sent_;
  bool is_stopped_ = false;
};

}  // namespace xb::broker
