#include "broker/files/attach_mount.hpp"

#include <sched.h>
#include <sys/mount.h>

#include <thread>

namespace xb::broker {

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

}  // namespace xb::broker
