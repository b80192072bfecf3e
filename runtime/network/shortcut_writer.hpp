#pragma once

#include <map>
#include <set>
#include <tuple>

#include "runtime/network/tables.hpp"

namespace xb::runtime::fib {

// Keeps the tables kShortcuts and kIngresses in step with those that they follow from.
class ShortcutWriter {
 public:
  // Call it after each change to an entry of any table.
  void on_change(const Network& network, Table table, const void* key);

 private:
  void on_path(const Network& network, u32 index);
  void on_interface(const Network& network, u32 index);
  void rewrite(const Network& network, u32 interface, u32 first_gateway, u32 last_gateway) const;

  // The interface, gateway and index of each path that can have a shortcut.
  std::set<std::tuple<u32, u32, u32>> paths_;
  // The address and MTU that those have from each interface that is up.
  std::map<u32, std::pair<MacAddress, u32>> links_;
};

}  // namespace xb::runtime::fib
