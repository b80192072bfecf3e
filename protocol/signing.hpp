#pragma once

#include "base/wire.hpp"

namespace xb::protocol {

// Absolute paths, each empty if it was not given. Only the broker ever reads the keys.
struct Signing {
  std::string store;
  std::string secret_key;
  std::vector<std::string> trusted_keys;
  XB_WIRE_FIELDS(store, secret_key, trusted_keys)
};

// Which CPUs a native object is for. The numbers are part of the store's format.
enum class Tuning : u32 { this_cpu = 0, any_cpu = 1 };

}  // namespace xb::protocol
