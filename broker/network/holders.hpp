#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string>

#include "base/fd.hpp"
#include "base/types.hpp"

namespace xb::broker {

// A thread, fd or mount that keeps a network namespace alive.
struct NamespaceHolder {
  u64 network_id = 0;
  std::string proc_path;    // A link to the namespace; for a mount, a process that sees it.
  std::string mount_point;  // Empty unless it is a mount.

  [[nodiscard]] bool still_holds() const;
  [[nodiscard]] Result<Fd> open_namespace() const;
};

// Searches /proc, which is slow, for the first holder that is `wanted`. Mounts come first, as they
// last longest. The threads and fds of `ignored_processes` do not count.
std::optional<NamespaceHolder> find_namespace_holder(
    std::span<const pid_t> ignored_processes,
    const std::function<bool(const NamespaceHolder&)>& wanted);

}  // namespace xb::broker
