#include "shim/rules.hpp"

#include <fcntl.h>
#include <linux/netlink.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>

#include "protocol/attach_calls.hpp"
#include "protocol/trap_window.hpp"

namespace xb::shim {
namespace {

constexpr int kMarkerOption = 0x58445042;  // "XDPB"

// The kernel ignores the upper half of an int argument, so a rule must too.
constexpr u64 kIntBits = 0xffff'ffff;

Condition int_equals(u32 argument, u32 value) { return {argument, kIntBits, value}; }
Condition has_none_of(u32 argument, u64 flags) { return {argument, flags, 0}; }

void add_bpf_rules(std::vector<Rule>& rules) {
  rules.push_back({"bpf"});
  for (const auto& [level, name] : protocol::kProgramSocketOptions)
    rules.push_back({"setsockopt", {int_equals(1, level), int_equals(2, name)}});
  for (const u32 command : protocol::kProgramIoctls)
    rules.push_back({"ioctl", {int_equals(1, command)}});
}

// The calls in which FUSE would show through.
void add_file_rules(std::vector<Rule>& rules) {
  for (const char* name :
       {"statfs", "fstatfs", "readlink", "readlinkat", "ftruncate", "fsopen", "fsconfig"}) {
    rules.push_back({name});
  }
  rules.push_back({"mount", {has_none_of(3, MS_REMOUNT | MS_BIND | MS_MOVE)}});
  rules.push_back({"mmap", {{3, MAP_SHARED | MAP_ANONYMOUS, MAP_SHARED}}});
}

void add_procfs_rules(std::vector<Rule>& rules) {
  constexpr u64 kNotPlainReading = O_ACCMODE | O_DIRECTORY | O_PATH | O_CREAT;
  rules.push_back({"open", {has_none_of(1, kNotPlainReading)}});
  rules.push_back({"openat", {has_none_of(2, kNotPlainReading)}});
}

void add_netlink_rules(std::vector<Rule>& rules, const std::vector<Window>& windows) {
  rules.push_back({"socket", {int_equals(0, AF_NETLINK), int_equals(2, NETLINK_ROUTE)}});
  for (const Window& window : windows) {
    const Condition in_window{0, static_cast<u32>(-window.size), static_cast<u64>(window.first)};
    for (const char* name :
         {"sendto", "sendmsg", "sendmmsg", "write", "writev", "pwritev2", "recvfrom", "recvmsg",
          "recvmmsg", "read", "readv", "preadv2", "dup", "dup2", "dup3"}) {
      rules.push_back({name, {in_window}});
    }
    for (const u32 command : {F_DUPFD, F_DUPFD_CLOEXEC}) {
      rules.push_back({"fcntl", {in_window, int_equals(1, command)}});
    }
  }
}

void add_xdp_socket_rules(std::vector<Rule>& rules, const std::vector<Window>& windows) {
  rules.push_back({"socket", {int_equals(0, AF_XDP)}});
  for (const Window& window : windows) {
    const u64 first = first_in_window(WindowUse::xdp_sockets, window.first, window.size);
    rules.push_back({"bind", {{0, static_cast<u32>(-window.size), first}}});
  }
}

}  // namespace

std::vector<Window> standard_windows() {
  std::vector<Window> windows;
  windows.reserve(kNetlinkWindows.size());
  for (const int first : kNetlinkWindows) windows.push_back({first, kNetlinkWindowSize});
  return windows;
}

std::vector<Window> own_windows() {
  std::vector<Window> windows = standard_windows();
  rlimit limit{};
  ::getrlimit(RLIMIT_NOFILE, &limit);
  if (const auto low = low_netlink_window(limit.rlim_max))
    windows.push_back({*low, kLowWindowSize});
  return windows;
}

std::vector<Rule> trapped_calls(bool exact_procfs, const std::vector<Window>& windows) {
  std::vector<Rule> rules;
  add_bpf_rules(rules);
  add_file_rules(rules);
  add_netlink_rules(rules, windows);
  add_xdp_socket_rules(rules, windows);
  if (exact_procfs) add_procfs_rules(rules);
  return rules;
}

Rule marker_call() { return {"prctl", {int_equals(0, kMarkerOption)}}; }

bool is_under_broker() { return ::prctl(kMarkerOption, 0, 0, 0, 0) < 0 && errno == kMarkerErrno; }

}  // namespace xb::shim
