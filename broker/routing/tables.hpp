#pragma once

#include "broker/maps/storage.hpp"
#include "protocol/objects.hpp"
#include "runtime/network/shortcut_writer.hpp"

namespace xb::broker {

namespace fib = runtime::fib;

// AF_INET or AF_INET6; nothing for any other.
std::optional<fib::Family> family_of(u32 address_family);
// Zeros where `bytes` ends.
fib::IpAddress ip_address_of(ByteView bytes);

// The shared memory of one runtime::Network. One thread writes at a time.
class FibTables {
 public:
  static Result<FibTables> create();

  [[nodiscard]] std::vector<protocol::LoadMap> for_dataplane() const;

  [[nodiscard]] bool has_neighbour(const fib::NeighbourKey& key) const;

  // ENOSPC if the table is full.
  template <typename Key, typename Value>
  Result<> put(fib::Table table, const Key& key, const Value& value) {
    return put_bytes(table, &key, &value);
  }
  template <typename Key>
  void erase(fib::Table table, const Key& key) {
    erase_bytes(table, &key);
  }

 private:
  Result<> put_bytes(fib::Table table, const void* key, const void* value);
  void erase_bytes(fib::Table table, const void* key);

  std::vector<MapStorage> tables_;
  runtime::Network view_;
  fib::ShortcutWriter shortcuts_;
  u64 writes_ = 0;
};

}  // namespace xb::broker
