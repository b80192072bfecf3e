#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/statfs.h>

#include "broker/client/paths.hpp"
#include "broker/commands/groups.hpp"
#include "broker/objects/kernel_objects.hpp"

namespace xb::broker {
namespace {

// Where a relative path starts.
Result<int> start_of(const abi::ObjectPathAttr& attr) {
  if ((attr.file_flags & abi::kFlagPathFd) != 0) return attr.path_fd;
  if (attr.path_fd != 0) return fail(EINVAL);
  return AT_FDCWD;
}

Result<std::shared_ptr<Object>> pinnable_object(const ObjectCommands& objects,
                                                const Request& request, u32 fd) {
  if (const SharedFd foreign = objects.gateway.foreign_object(request.client, fd)) {
    if (TRY(identify_kernel_object(*foreign)).first == ObjectKind::btf) return fail(EINVAL);
    TRY(objects.gateway.check_caller(request.call));
    auto pin = TRY(objects.registry.create<KernelPin>({.file = foreign}));
    TRY(request.tenants.claim(request.call, *pin));
    return pin;
  }
  Result<ObjectFile> file = request.handles.resolve(request.client, static_cast<int>(fd));
  if (!file) return fail(EINVAL);
  const ObjectKind kind = file->object->kind();
  if (kind == ObjectKind::btf || kind == ObjectKind::stats) return fail(EINVAL);
  return std::move(file->object);
}

Result<> check_name_is_free(const Client& client, const Fd& directory, const SplitPath& path) {
  if (path.name.empty()) return fail(EEXIST);
  const Impersonation as_client(*TRY(client.credentials()));
  struct stat status {};
  if (::fstatat(directory.get(), path.name.c_str(), &status, AT_SYMLINK_NOFOLLOW) == 0) {
    return fail(EEXIST);
  }
  if (errno != ENOENT || path.had_trailing_slash) return fail(errno);
  return {};
}

// The errno for a file outside our mounts, with a reason where the kernel would have served it.
Failure outside_our_bpffs(int code, const Fd& file, const std::string& path) {
  struct statfs status {};
  if (::fstatfs(file.get(), &status) != 0 || status.f_type != BPF_FS_MAGIC) return fail(code);
  return fail(code,
              "{} is on a bpffs of the kernel's; use /sys/fs/bpf, or mount one under the broker",
              path);
}

int access_mode(Access access) {
  if (access == Access::read_write) return R_OK | W_OK;
  return access == Access::read ? R_OK : W_OK;
}

Result<Access> access_to_pinned(ObjectKind kind, Access asked) {
  if (kind == ObjectKind::map) return asked;
  if (kind == ObjectKind::program) return Access::read_write;
  if (asked != Access::read_write) return fail(EINVAL);
  return Access::read;  // As every link's file is.
}

}  // namespace

Result<Reply> ObjectCommands::pin(Request& request) const {
  const abi::ObjectPathAttr& attr = request.attr.object_path;
  const Client& client = request.client;
  Handles& handles = request.handles;
  if ((attr.file_flags & ~abi::kFlagPathFd) != 0) return fail(EINVAL);
  const int start = TRY(start_of(attr));
  const std::shared_ptr<Object> object = TRY(pinnable_object(*this, request, attr.bpf_fd));
  const SplitPath path = split_path(TRY(read_path(client, attr.pathname)));

  const Fd directory = TRY(open_path(client, start, path.directory));
  TRY(check_name_is_free(client, directory, path));
  const bpffs::Location location = TRY(locate(directory.get()));
  const Result<> permitted = check_access(client, directory, W_OK | X_OK);
  const bool read_only = !permitted && permitted.error().code == EROFS;
  if (!read_only && !handles.bpffs().is_bpffs(location.device)) {
    return outside_our_bpffs(EPERM, directory, path.directory);
  }
  TRY(permitted);

  const Credentials& owner = *TRY(client.credentials());
  TRY(handles.pin(object, location, path.name,
                  {(S_IRUSR | S_IWUSR) & ~owner.umask, owner.file_uid, owner.file_gid}));
  return Reply::success();
}

Result<Reply> get_pinned_object(Request& request) {
  const abi::ObjectPathAttr& attr = request.attr.object_path;
  const Client& client = request.client;
  constexpr u32 kKnownFlags = BPF_F_RDONLY | BPF_F_WRONLY | abi::kFlagPathFd;
  if (attr.bpf_fd != 0 || (attr.file_flags & ~kKnownFlags) != 0) return fail(EINVAL);
  const int start = TRY(start_of(attr));
  const Access access = TRY(access_from_flags(attr.file_flags));
  const std::string path = TRY(read_path(client, attr.pathname));

  const Fd file = TRY(open_path(client, start, path));
  // Unlike access(), bpf() does not mind that a mount is read-only.
  const Result<> permitted = check_access(client, file, access_mode(access));
  if (!permitted && permitted.error().code != EROFS) return fail(permitted.error());

  const auto object = request.handles.find_pinned(TRY(locate(file.get())));
  if (!object) return outside_our_bpffs(object.error().code, file, path);
  if (const auto* pin = (*object)->as<KernelPin>()) {
    const ObjectKey key = TRY(identify_kernel_object(*pin->record().file));
    return Reply::new_fd(TRY(open_kernel_object(key, TRY(access_to_pinned(key.first, access)))));
  }
  return request.hand_out(*object, TRY(access_to_pinned((*object)->kind(), access)));
}

}  // namespace xb::broker
