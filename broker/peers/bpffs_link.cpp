#include "broker/peers/bpffs_link.hpp"

#include <sys/mount.h>

#include <sys/sysmacros.h>

namespace xb::broker {

Result<std::vector<bpffs::ObjectRef>> BpffsLink::greet() {
  welcome_ = TRY(call<bpffs::Welcome>(bpffs::Hello{::getpid()}));
  object_files_device_ = TRY(locate(welcome_.object_files->get())).device;
  return std::move(welcome_.held);
}

Result<Fd> BpffsLink::open_view(bpffs::ObjectRef object, u64 view, int flags) const {
  const std::string name = std::to_string(bpffs::file_number(object, view));
  return owned(::openat(welcome_.object_files->get(), name.c_str(), flags | O_CLOEXEC),
               "open an object's file");
}

void BpffsLink::forget_view(bpffs::ObjectRef object, u64 view) const {
  const std::string name = std::to_string(bpffs::file_number(object, view));
  ::unlinkat(welcome_.object_files->get(), name.c_str(), 0);
}

bool BpffsLink::is_bpffs(dev_t device) const {
  // A file system on a block device needs no question.
  return major(device) == 0 && call<bool>(bpffs::IsBpffs{device}).value_or(false);
}

Result<Fd> BpffsLink::create_mount(const bpffs::CreateMount& request) const {
  const SharedFd mount = TRY(call<SharedFd>(request));
  // After one more answer the server has closed its copy, which would make umount() say EBUSY.
  TRY(call<bool>(bpffs::IsBpffs{}));
  return duplicate(mount->get());
}

Result<Fd> BpffsLink::clone_default_mount() const {
  constexpr unsigned kFlags = OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_EMPTY_PATH;
  return owned(::open_tree(welcome_.default_mount->get(), "", kFlags), "clone bpffs");
}

}  // namespace xb::broker
