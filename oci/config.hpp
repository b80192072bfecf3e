#pragma once

#include <map>
#include <string>
#include <vector>

#include "base/result.hpp"

// The JSON of container engines. An engine writes a bundle's config.json, but an image or a pod
// chooses some of its values.
namespace xb::oci {

using Annotations = std::map<std::string, std::string>;

// What we read of a config, as the engine wrote it.
struct Config {
  Annotations annotations;
  std::map<std::string, std::string> sources;  // Of its mounts, by destination.
  // Those of its mounts' sources that lie in the host's /sys/fs/bpf, relative to that.
  std::vector<std::string> host_bpffs_paths;
  bool profile_allows_bpf = true;
  bool wants_exact_procfs = false;
};

Result<std::string> read_config_file(const std::string& path);
Result<Config> parse_config(std::string_view text);
// Whether the process of `exec --process` has XDP_BROKER_EXACT_PROCFS=1 in its environment.
Result<bool> parse_wish_for_exact_procfs(std::string_view text);

struct Adaptation {
  std::string bpffs;       // The directory that takes the place of /sys/fs/bpf, and of the host's.
  std::string oci_socket;  // The listener that `xdp-broker seccomp-profile` names.
  bool has_grant = false;  // Only then does bpf() get past a profile that denies it.
};

// The config for a runtime that runs under our filter. Adapting again gives what adapting the
// original would.
Result<std::string> adapt_config(std::string_view text, const Adaptation& adaptation);

// The name in the config.v2.json that Docker keeps for a container.
Result<std::string> parse_docker_name(std::string_view text);

// A line for a runtime's --log, where containerd looks for the cause of a failure.
std::string log_entry(const std::string& error);

}  // namespace xb::oci
