#pragma once

#include "runtime/maps/access.hpp"
#include "runtime/network/tables.hpp"

namespace xb::runtime::fib {

// With its shape a constant, a lookup is specialised as a program's own would be.
template <Table table>
XB_INLINE Map table_of(const Network& network) {
  constexpr MapShape kShape = kShapes[table];
  const Map& view = network.tables[table];
  return {kShape, view.memory, view.seed, view.id};
}

// Null if there is none. Copy what you need soon: a deleted entry's place may be reused.
template <Table table, typename Value, typename Key>
XB_INLINE const Value* find_entry(const Network& network, const Key& key) {
  static_assert(sizeof(Key) == kShapes[table].key_size);
  static_assert(sizeof(Value) == kShapes[table].value_size);
  return reinterpret_cast<const Value*>(lookup(table_of<table>(network), &key));
}

XB_INLINE const InterfaceEntry* find_interface(const Network& network, u32 index) {
  return find_entry<kInterfaces, InterfaceEntry>(network, index);
}

}  // namespace xb::runtime::fib
