#pragma once

namespace xb {

// Route netlink sockets get fd numbers in this window, and the seccomp filter traps sends and
// receives only there, so other sockets pay nothing.
constexpr int kNetlinkWindowFirst = 960;
constexpr int kNetlinkWindowSize = 64;

}  // namespace xb
