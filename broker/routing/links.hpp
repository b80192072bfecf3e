#pragma once

#include <set>

#include "broker/network/rtnetlink.hpp"
#include "broker/routing/tables.hpp"

namespace xb::broker {

// Keeps the tables' interfaces, with their addresses and settings, and the rules that name them.
class LinkMirror {
 public:
  explicit LinkMirror(FibTables& tables) : tables_(tables) {}

  // They are few and change seldom, so any change reads them all again.
  Result<> reload(RouteSocket& socket);

 private:
  FibTables& tables_;
  std::set<u32> indexes_;
};

// Takes an RTM_NEWNEIGH or RTM_DELNEIGH.
void mirror_neighbour(FibTables& tables, const NetlinkMessage& message);

}  // namespace xb::broker
