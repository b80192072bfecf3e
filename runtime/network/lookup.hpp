#pragma once

#include "runtime/maps/access.hpp"
#include "runtime/network/tables.hpp"

namespace xb::runtime::fib {

// Null if there is none. Copy what you need soon: a deleted entry's place may be reused.
template <Table table, typename Value, typename Key>
XB_INLINE const Value* find_entry(const Network& network, const Key& key) {
  static_assert(sizeof(Key) == kShapes[table].key_size);
  static_assert(sizeof(Value) == kShapes[table].value_size);
  const Map& view = network.tables[table];
  // With its shape a constant, the lookup is specialised as a program's own would be.
  const Map map = {kShapes[table], view.memory, view.seed, view.id};
  return reinterpret_cast<const Value*>(lookup(map, &key));
}

XB_INLINE const InterfaceEntry* find_interface(const Network& network, u32 index) {
  return find_entry<kInterfaces, InterfaceEntry>(network, index);
}

}  // namespace xb::runtime::fib
