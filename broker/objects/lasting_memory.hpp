#pragma once

#include "base/shared_memory.hpp"
#include "broker/supervisor/vault.hpp"

namespace xb::broker {

// The shared memory that the predecessor kept under `key`, or new memory that is kept there now.
inline Result<SharedFd> lasting_memory(Vault& vault, const std::string& key, u64 size) {
  std::vector<SharedFd> inherited = TRY(vault.take_inherited<SharedFd>(key));
  if (!inherited.empty()) return inherited.front();
  SharedFd memory = share(TRY(create_shared_memory(key.c_str(), size)));
  TRY(vault.keep(key, memory));
  return memory;
}

}  // namespace xb::broker
