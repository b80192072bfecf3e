#pragma once

#include <string>

namespace xb::broker {

// Rewrites /proc/PID/mounts or mountinfo as it would read with the kernel's bpffs: ours are of type
// "bpf", and a bpffs of the kernel's that one of ours covers is left out.
std::string with_plain_bpffs(const std::string& table, bool is_mountinfo);

}  // namespace xb::broker
