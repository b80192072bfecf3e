#include "broker/files/attach_mount.hpp"

#include <linux/magic.h>
#include <linux/openat2.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/syscall.h>
#include <sys/vfs.h>

#include <thread>

#include "base/files.hpp"

namespace xb::broker {
namespace {

Result<Fd> open_bpffs_path_of(pid_t process) {
  const Fd root = TRY(open_file(fmt::format("/proc/{}/root", process), O_PATH));
  const open_how how{.flags = O_PATH | O_DIRECTORY | O_CLOEXEC, .resolve = RESOLVE_IN_ROOT};
  return owned(::syscall(SYS_openat2, root.get(), "/sys/fs/bpf", &how, sizeof(how)), "/sys/fs/bpf");
}

}  // namespace

Result<> attach_mount(const Fd& mount_namespace, const Fd& mount, const Fd& target,
                      Propagation propagation) {
  const auto enter_and_attach = [&]() -> Result<> {
    TRY(checked(::unshare(CLONE_FS), "unshare"));
    TRY(checked(::setns(mount_namespace.get(), CLONE_NEWNS), "enter the client's mount namespace"));
    if (propagation == Propagation::none) {
      mount_attr slave{.propagation = MS_SLAVE};
      ::mount_setattr(target.get(), "", AT_EMPTY_PATH, &slave, sizeof(slave));
    }
    constexpr unsigned kByFds = MOVE_MOUNT_F_EMPTY_PATH | MOVE_MOUNT_T_EMPTY_PATH;
    TRY(checked(::move_mount(mount.get(), "", target.get(), "", kByFds), "mount bpffs"));
    return {};
  };
  // A thread can mount only in the namespace that it is in, so one goes there for good.
  Result<> attached;
  std::thread([&] { attached = enter_and_attach(); }).join();
  return attached;
}

Result<> give_bpffs(pid_t process, const std::function<Result<Fd>()>& make_mount) {
  const Fd target = TRY(open_bpffs_path_of(process));
  // A runtime hands over another listener for each process that it adds to a container.
  struct statfs present = {};
  if (::fstatfs(target.get(), &present) == 0 && present.f_type == FUSE_SUPER_MAGIC) return {};
  const Fd mount_namespace = TRY(open_file(fmt::format("/proc/{}/ns/mnt", process), O_RDONLY));
  // If the target is the host's bpffs, ours must not propagate to the host and cover that.
  return attach_mount(mount_namespace, TRY(make_mount()), target, Propagation::none);
}

}  // namespace xb::broker
