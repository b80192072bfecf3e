#pragma once

#include "base/fd.hpp"

namespace xb::broker {

// Whether a new mount also appears at the peers of a shared target.
enum class Propagation { as_usual, none };

// Puts a detached mount on `target`, a directory in another process's mount namespace.
Result<> attach_mount(const Fd& mount_namespace, const Fd& mount, const Fd& target,
                      Propagation propagation);

}  // namespace xb::broker
