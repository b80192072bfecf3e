#pragma once

#include "base/wire.hpp"

namespace xb::protocol {

// What one container may do beyond its own capabilities: load XDP programs, as if it had CAP_BPF
// and CAP_NET_ADMIN, and use the listed interfaces.
struct Grant {
  std::string container;
  // Names in the container's network namespace; "*" is every interface there.
  std::vector<std::string> interfaces;
  // Also verify as CAP_PERFMON, which lets a program leak the dataplane's addresses.
  bool perfmon = false;
  u64 max_map_bytes = u64{256} << 20;
  u32 max_objects = 1024;
  u32 max_compile_seconds_per_minute = 20;
  XB_WIRE_FIELDS(container, interfaces, perfmon, max_map_bytes, max_objects,
                 max_compile_seconds_per_minute)
};

struct Policy {
  std::vector<Grant> grants;
  XB_WIRE_FIELDS(grants)
};

}  // namespace xb::protocol
