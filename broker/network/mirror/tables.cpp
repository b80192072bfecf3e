#include "broker/network/mirror/tables.hpp"

#include <sys/random.h>
#include <sys/socket.h>

#include <algorithm>

#include "runtime/maps/elements.hpp"
#include "runtime/maps/memory.hpp"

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
  FibTables tables;
  for (u32 table = 0; table < fib::kTableCount; ++table) {
    const runtime::MapShape& shape = fib::kShapes[table];
    u64 seed = 0;
    TRY(checked(::getrandom(&seed, sizeof(seed), 0), "seed a routing table"));
    const SharedFd memory = share(TRY(create_shared_memory("fib", runtime::memory_size(shape))));
    tables.mappings_.push_back(TRY(runtime::map_memory(memory->get(), shape)));
    tables.view_.tables[table] = {shape, tables.mappings_.back().data(), seed};
    tables.loads_.push_back({.shape = shape, .seed = seed, .memory = memory});
  }
  return tables;
}

Result<> FibTables::put_bytes(fib::Table table, const void* key, const void* value) {
  if (runtime::write_element(view_.tables[table], {key, value}) == 0) return {};
  return fail(ENOSPC, "a table of the routing mirror is full at {} entries",
              fib::kShapes[table].max_entries);
}

void FibTables::erase_bytes(fib::Table table, const void* key) {
  runtime::erase_element(view_.tables[table], key);
}

}  // namespace xb::broker
