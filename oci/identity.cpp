#include "oci/identity.hpp"

#include <algorithm>
#include <filesystem>
#include <sstream>

namespace xb::oci {
namespace {

namespace fs = std::filesystem;

constexpr const char* kSandboxId = "io.kubernetes.cri.sandbox-id";
// Podman and CRI-O always set this, and containerd never does.
constexpr const char* kManager = "io.container.manager";

std::string value_of(const std::map<std::string, std::string>& map, const char* key) {
  const auto found = map.find(key);
  return found != map.end() ? found->second : "";
}

// What Kubernetes allows in a name.
bool is_dns_name(const std::string& name) {
  return !name.empty() && name[0] != '.' &&
         name.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-.") == std::string::npos;
}

// Podman and CRI-O run the runtime from conmon, and tell that the container's name.
std::optional<Identity> from_conmon(const Config& config, const std::string& bundle,
                                    const std::vector<std::string>& engine) {
  if (engine.empty() || fs::path(engine[0]).filename() != "conmon") return std::nullopt;
  const auto flag = std::find(engine.begin(), engine.end() - 1, "-n");
  if (flag == engine.end() - 1) return std::nullopt;
  Identity identity{.name = flag[1], .owner = bundle};

  // A pod's containers get their /dev/shm from the bundle of its first.
  const fs::path shared = value_of(config.sources, "/dev/shm");
  if (shared.filename() == "shm" && shared.parent_path().filename() == "userdata")
    identity.owner = shared.parent_path();

  // Only Podman passes this flag. CRI-O's names end with _POD_NAMESPACE_UID_ATTEMPT.
  if (std::count(engine.begin(), engine.end(), "--api-version") > 0) return identity;
  std::vector<std::string> parts;
  std::istringstream name(identity.name);
  for (std::string part; std::getline(name, part, '_');) parts.push_back(part);
  if (parts.size() < 5 || parts[0] != "k8s") return identity;
  return Identity{parts.end()[-4], parts.end()[-3], identity.owner};
}

// Docker mounts files from DATA/containers/ID, which may be another container's.
Result<std::optional<Identity>> from_docker(const Config& config, const std::string& id) {
  for (const char* name : {"/etc/hostname", "/etc/hosts", "/etc/resolv.conf"}) {
    const fs::path containers =
        fs::path(value_of(config.sources, name)).parent_path().parent_path();
    if (containers.filename() != "containers") continue;
    const Result<std::string> text = read_config_file(containers / id / "config.v2.json");
    if (text) return Identity{.name = TRY(parse_docker_name(*text)), .owner = containers / id};
  }
  return std::nullopt;
}

}  // namespace

bool may_be_pod(const Annotations& annotations) {
  return annotations.contains(kSandboxId) || annotations.contains("io.kubernetes.pod.namespace");
}

// It sets these after those that it lets through from the pod.
std::optional<Identity> containerd_pod(const Annotations& annotations, const std::string& bundle) {
  const std::string sandbox = value_of(annotations, kSandboxId);
  Identity pod{.name = value_of(annotations, "io.kubernetes.cri.sandbox-name"),
               .pod_namespace = value_of(annotations, "io.kubernetes.cri.sandbox-namespace"),
               .owner = fs::path(bundle).parent_path() / sandbox};
  if (annotations.contains(kManager) || !is_dns_name(sandbox) || !is_dns_name(pod.name) ||
      !is_dns_name(pod.pod_namespace)) {
    return std::nullopt;
  }
  return pod;
}

Result<Identity> identify(const Config& config, const std::string& id, const std::string& bundle,
                          const std::vector<std::string>& engine) {
  if (auto identity = from_conmon(config, bundle, engine)) return *identity;
  if (auto identity = containerd_pod(config.annotations, bundle)) return *identity;
  Identity unnamed{.name = id, .owner = bundle};
  if (may_be_pod(config.annotations)) return unnamed;
  return TRY(from_docker(config, id)).value_or(unnamed);
}

}  // namespace xb::oci
