#pragma once

#include "base/wire.hpp"

namespace xb::protocol {

// What a container, or some pods, may do beyond their own capabilities: load XDP programs, as if
// they had CAP_BPF and CAP_NET_ADMIN, and use the listed interfaces.
struct Grant {
  // It has either the first or the other two.
  std::string container;
  std::string pod_namespace;
  std::string pod;  // A name, which may end with "*".
  // Names in the container's network namespace; "*" is every interface there.
  std::vector<std::string> interfaces;
  // Also verify as CAP_PERFMON, which lets a program leak the dataplane's addresses.
  bool perfmon = false;
  u64 max_map_bytes = u64{256} << 20;
  u32 max_objects = 1024;
  u32 max_compile_seconds_per_minute = 20;
  u32 max_ports = 16;
  u32 max_queues = 1024;
  XB_WIRE_FIELDS(container, pod_namespace, pod, interfaces, perfmon, max_map_bytes, max_objects,
                 max_compile_seconds_per_minute, max_ports, max_queues)

  [[nodiscard]] std::string tenant() const;
};

// No container may have a name that starts so.
constexpr std::string_view kPodTenantPrefix = "pod:";

inline std::string pod_tenant(const std::string& pod_namespace, const std::string& pod) {
  return std::string(kPodTenantPrefix) + pod_namespace + "/" + pod;
}

inline std::string Grant::tenant() const {
  return pod_namespace.empty() ? container : pod_tenant(pod_namespace, pod);
}

struct Policy {
  std::vector<Grant> grants;
  // How long the pins that stand for the host's outlast a tenant's last container and attachment.
  u32 keep_pins_seconds = 3600;
  XB_WIRE_FIELDS(grants, keep_pins_seconds)
};

}  // namespace xb::protocol
