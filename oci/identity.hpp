#pragma once

#include <optional>

#include "oci/config.hpp"

// Who a container is. Podman copies an image's annotations into the config, and CRI-O a pod's, so
// annotations count only where no workload can have set them.
namespace xb::oci {

struct Identity {
  std::string name;           // The container's, or its pod's.
  std::string pod_namespace;  // Empty unless it is in a Kubernetes pod.
  std::string owner;          // See protocol::Workload.
};

// Whether Kubernetes may have started it, so that the author of a pod has chosen its profile.
bool may_be_pod(const Annotations& annotations);

// Nothing unless containerd has started it for Kubernetes.
std::optional<Identity> containerd_pod(const Annotations& annotations, const std::string& bundle);

// `engine` is the command line of the process that runs the runtime.
Result<Identity> identify(const Config& config, const std::string& id, const std::string& bundle,
                          const std::vector<std::string>& engine);

}  // namespace xb::oci
