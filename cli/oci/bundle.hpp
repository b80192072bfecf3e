#pragma once

#include <string>

#include "base/result.hpp"

// The JSON that puts a container under the broker.
namespace xb::cli {

struct ContainerSetup {
  std::string listener_path;
  std::string launcher_path;  // On the host.
  std::string name;           // Empty for the container's id.
  // runc can neither trap write() nor set filter flags. crun can, and runs what runc does too.
  bool for_crun = false;
};

// A seccomp profile that traps our calls and allows all others.
std::string make_seccomp_profile(const ContainerSetup& setup);

// A bundle's config.json with our rules, mounts and entry point. Patching again changes nothing.
Result<std::string> patch_bundle_config(const std::string& text, const ContainerSetup& setup);

}  // namespace xb::cli
