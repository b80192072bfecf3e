#pragma once

#include "base/fd.hpp"

namespace xb::shim {

constexpr const char* kBpffsPath = "/sys/fs/bpf";

// Moves this process to a new mount namespace with the detached mount `bpffs` at /sys/fs/bpf.
// Outside /sys, mounts go on propagating to and from the old namespace as they did.
Result<> enter_namespace_with_bpffs(int bpffs);

// Attaches a detached mount.
Result<> attach_mount(int mount, const std::string& path);

}  // namespace xb::shim
