#pragma once

#include "base/wire.hpp"

namespace xb::protocol {

// What a container's engine says of it.
struct Workload {
  std::string name;           // The container's, or its pod's.
  std::string pod_namespace;  // Empty unless it is in a Kubernetes pod.
  bool mounts_hosts_bpffs = false;
  // A directory that the engine keeps through restarts, and removes with the container or pod.
  SharedFd owner;
  XB_WIRE_FIELDS(name, pod_namespace, mounts_hosts_bpffs, owner)
};

// In the broker's directory. For each runtime at work it has a mount point, which shows the
// container's bpffs until that runtime has exited.
constexpr const char* kRuntimeMountsName = "mounts";

// Answers control::StartContainer.
struct Admission {
  SharedFd bpffs;           // A detached mount.
  std::string mount_point;  // Its name in kRuntimeMountsName.
  bool has_grant = false;
  XB_WIRE_FIELDS(bpffs, mount_point, has_grant)
};

}  // namespace xb::protocol
