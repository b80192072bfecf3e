#pragma once

#include <array>
#include <optional>

#include "base/types.hpp"

namespace xb {

// Route netlink sockets get fd numbers in these windows, and the seccomp filter traps sends and
// receives only there, so other sockets pay nothing. Each window is aligned to its size; the later
// ones serve clients that have filled the first.
constexpr std::array<int, 4> kNetlinkWindows = {960, 4032, 16320, 65472};
constexpr int kNetlinkWindowSize = 64;

// AF_XDP sockets get the numbers just below each of these windows, where only bind() is trapped.
enum class WindowUse { route_sockets, xdp_sockets };
constexpr int first_in_window(WindowUse use, int netlink_window, int size) {
  return use == WindowUse::route_sockets ? netlink_window : netlink_window - size;
}

// A command that starts with a hard RLIMIT_NOFILE below all of those gets a small window under it.
constexpr int kLowWindowSize = 8;
constexpr std::optional<int> low_netlink_window(u64 hard_limit) {
  if (hard_limit > kNetlinkWindows[0] || hard_limit < 4 * kLowWindowSize) return std::nullopt;
  return static_cast<int>(hard_limit / kLowWindowSize * kLowWindowSize - kLowWindowSize);
}

}  // namespace xb
