#include <linux/bpf.h>
#include <linux/capability.h>
#include <linux/seccomp.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include "base/files.hpp"
#include "base/kernel_version.hpp"
#include "base/process/privileges.hpp"
#include "base/process/process.hpp"
#include "base/procfs.hpp"
#include "cli/doctor/findings.hpp"
#include "shim/rules.hpp"

namespace xb::cli {
namespace {

using enum Finding::Grade;

Finding check_capabilities() {
  constexpr std::pair<int, const char*> kNeeded[] = {
      {CAP_SYS_ADMIN, "CAP_SYS_ADMIN"}, {CAP_NET_ADMIN, "CAP_NET_ADMIN"},
      {CAP_NET_RAW, "CAP_NET_RAW"},     {CAP_SYS_PTRACE, "CAP_SYS_PTRACE"},
      {CAP_IPC_LOCK, "CAP_IPC_LOCK"},   {CAP_SETUID, "CAP_SETUID"},
      {CAP_SETGID, "CAP_SETGID"},       {CAP_KILL, "CAP_KILL"}};
  std::string missing;
  for (const auto& [capability, name] : kNeeded) {
    if (!has_capability(capability))
      missing += fmt::format("{}{}", missing.empty() ? "" : ", ", name);
  }
  return judge("capabilities", missing.empty(), "all that the broker needs", problem,
               missing + " missing; run as root, or in a privileged container");
}

Finding check_kernel_version() {
  const std::string release = kernel_release();
  return judge("kernel", kernel_is_at_least(6, 9), fmt::format("Linux {}", release), note,
               fmt::format("Linux {}; upgrade to 6.9 or later for faster calls, jumbo frames and "
                           "shared ring buffers",
                           release));
}

// The kernel checks the flags before it looks for the filter.
Finding check_seccomp() {
  const u32 flags = SECCOMP_FILTER_FLAG_NEW_LISTENER | SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV;
  const bool known =
      ::syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, nullptr) < 0 && errno == EFAULT;
  return judge("seccomp", known, "notifications work", problem,
               "no killable notifications; use Linux 5.19 or later with CONFIG_SECCOMP_FILTER");
}

// No probe can tell without losing the race that it looks for, so this goes by the version.
Finding check_signal_race() {
  return judge("signals", kernel_is_at_least(6, 18), "cannot restart an answered call", note,
               "without Linux commit cce436aafc2a, a signal can make a client repeat a call that "
               "was answered; it is in 6.18, and in stable kernels since October 2025");
}

Finding check_fuse() {
  const Result<Fd> device = open_file("/dev/fuse", O_RDWR);
  return judge(
      "FUSE", device.has_value(), "/dev/fuse opens", problem,
      device ? ""
             : device.error().text() + "; run `modprobe fuse`, or give the container that device");
}

Finding check_bpf() {
  if (shim::is_under_broker()) {
    return {note, "bpf()", "not checked inside `xdp-broker run`; run `doctor` outside it"};
  }
  bpf_attr attr{};
  attr.map_type = BPF_MAP_TYPE_XSKMAP;
  attr.key_size = attr.value_size = sizeof(u32);
  attr.max_entries = 1;
  const Result<Fd> map =
      owned(::syscall(SYS_bpf, BPF_MAP_CREATE, &attr, sizeof(attr)), "creating an XSKMAP");
  return judge(
      "bpf()", map.has_value(), "the kernel can verify and steer", note,
      map ? ""
          : map.error().text() +
                "; run as root on a kernel with CONFIG_BPF_SYSCALL and "
                "CONFIG_XDP_SOCKETS, or use DPDK ports and `serve --store DIR --trust KEY.pub`");
}

Finding check_af_xdp() {
  const Result<Fd> socket = owned(::socket(AF_XDP, SOCK_RAW | SOCK_CLOEXEC, 0), "socket");
  return judge("AF_XDP", socket.has_value(), "sockets open", note,
               socket ? ""
                      : socket.error().text() +
                            "; run as root on a kernel with CONFIG_XDP_SOCKETS, or use DPDK ports");
}

Finding check_tun() {
  return judge("tap devices", open_file("/dev/net/tun", O_RDWR).has_value(), "/dev/net/tun opens",
               problem,
               "/dev/net/tun does not open, and every port needs it; run `modprobe tun`, or give "
               "the container that device");
}

Finding check_btf() {
  return judge(
      "kernel BTF", ::access("/sys/kernel/btf/vmlinux", R_OK) == 0, "present", note,
      "absent, so CO-RE programs and kfuncs do not load; use a kernel with CONFIG_DEBUG_INFO_BTF");
}

Finding check_fd_limit() {
  constexpr rlim_t kComfortable = 16384;
  rlimit limit{};
  ::getrlimit(RLIMIT_NOFILE, &limit);
  return judge(
      "open files", limit.rlim_max >= kComfortable, fmt::format("up to {}", limit.rlim_max), note,
      fmt::format("only {}, and every object takes some; raise `ulimit -Hn` or LimitNOFILE= to {}",
                  limit.rlim_max, kComfortable));
}

Finding check_locked_memory() {
  rlimit limit{};
  ::getrlimit(RLIMIT_MEMLOCK, &limit);
  return judge(
      "locked memory", has_capability(CAP_IPC_LOCK) || limit.rlim_cur == RLIM_INFINITY,
      "not limited", note,
      fmt::format("only {} KiB for packet buffers; grant CAP_IPC_LOCK", limit.rlim_cur / 1024));
}

Finding check_hugepages() {
  const u64 free_mib =
      read_meminfo("HugePages_Free").value_or(0) * read_meminfo("Hugepagesize").value_or(0) / 1024;
  return judge("hugepages", free_mib > 0, fmt::format("{} MiB free", free_mib), note,
               "none free; only DPDK ports on PCI devices need them: `sysctl vm.nr_hugepages=512`");
}

Finding check_executable(const char* subject, const std::string& name, Finding::Grade if_missing,
                         std::string_view alternative = "") {
  const std::string path = sibling_executable(name).value_or(name);
  return judge(subject, ::access(path.c_str(), X_OK) == 0, path, if_missing,
               fmt::format("{} is missing; install it{}", path, alternative));
}

}  // namespace

Findings examine_host() {
  return {check_capabilities(),
          check_kernel_version(),
          check_seccomp(),
          check_signal_race(),
          check_fuse(),
          check_bpf(),
          check_af_xdp(),
          check_tun(),
          check_btf(),
          check_fd_limit(),
          check_locked_memory(),
          check_hugepages(),
          check_executable("dataplane", "xdp-broker-dataplane", problem),
          check_executable("compiler", "xdp-broker-jit", note,
                           ", or run only code from a signed store")};
}

}  // namespace xb::cli
