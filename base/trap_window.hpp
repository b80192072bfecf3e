#pragma once

#include <array>

namespace xb {

// Route netlink sockets get fd numbers in these windows, and the seccomp filter traps sends and
// receives only there, so other sockets pay nothing. Each window is aligned to its size; the later
// ones serve clients that have filled the first.
constexpr std::array<int, 4> kNetlinkWindows = {960, 4032, 16320, 65472};
constexpr int kNetlinkWindowSize = 64;

}  // namespace xb
