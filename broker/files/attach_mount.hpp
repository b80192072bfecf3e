#pragma once

#include <functional>

#include "base/fd.hpp"

namespace xb::broker {

// Whether a new mount also appears at the peers of a shared target.
enum class Propagation { as_usual, none };

// Puts a detached mount on `target`, a directory in another process's mount namespace.
Result<> attach_mount(const Fd& mount_namespace, const Fd& mount, const Fd& target,
                      Propagation propagation);

// Mounts on that process's /sys/fs/bpf, unless one of ours is there.
Result<> give_bpffs(pid_t process, const std::function<Result<Fd>()>& make_mount);

}  // namespace xb::broker
