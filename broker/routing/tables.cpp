#include "broker/routing/tables.hpp"

#include <sys/socket.h>

#include <algorithm>

#include "runtime/maps/elements.hpp"

namespace xb::broker {

std::optional<fib::Family> family_of(u32 address_family) {
  if (address_family == AF_INET) return fib::kIpv4;
  if (address_family == AF_INET6) return fib::kIpv6;
  return std::nullopt;
}

fib::IpAddress ip_address_of(ByteView bytes) {
  fib::IpAddress address{};
  std::copy_n(bytes.begin(), std::min(bytes.size(), address.size()), address.begin());
  return address;
}

Result<FibTables> FibTables::create() {
  FibTables created;
  for (const runtime::MapShape& shape : fib::kShapes) {
    created.tables_.push_back(TRY(MapStorage::create("fib", shape)));
    created.view_.tables[created.tables_.size() - 1] = created.tables_.back().view();
  }
  return created;
}

std::vector<protocol::LoadMap> FibTables::for_dataplane() const {
  std::vector<protocol::LoadMap> loads;
  loads.reserve(tables_.size());
  for (const MapStorage& table : tables_) {
    loads.push_back(
        {.shape = table.view().shape, .seed = table.view().seed, .memory = table.memory()});
  }
  return loads;
}

bool FibTables::has_neighbour(const fib::NeighbourKey& key) const {
  u64 address = 0;
  return runtime::read_element(tables_[fib::kNeighbours].view(), &key, &address) == 0;
}

Result<> FibTables::put_bytes(fib::Table table, const void* key, const void* value) {
  // Lookups in a large table are bound by TLB misses.
  constexpr u64 kWritesBetweenGatherings = 1 << 16;
  if (++writes_ % kWritesBetweenGatherings == 0) tables_[table].gather_pages();
  if (runtime::write_element(tables_[table].view(), {key, value}) != 0) {
    return fail(ENOSPC, "a table of the routing mirror is full at {} entries",
                fib::kShapes[table].max_entries);
  }
  shortcuts_.on_change(view_, table, key);
  return {};
}

void FibTables::erase_bytes(fib::Table table, const void* key) {
  runtime::erase_element(tables_[table].view(), key);
  shortcuts_.on_change(view_, table, key);
}

}  // namespace xb::broker
