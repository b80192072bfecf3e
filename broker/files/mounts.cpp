
#include <linux/capability.h>
#include <sys/mount.h>
#include <sys/stat.h>

#include "base/files.hpp"
#include "base/procfs.hpp"
#include "base/shared_memory.hpp"
#include "broker/client/paths.hpp"
#include "broker/files/attach_mount.hpp"
#include "broker/files/mount_options.hpp"
#include "broker/files/syscalls.hpp"

namespace xb::broker {
namespace {

constexpr size_t kMaxOptionLength = 256;
constexpr const char* kStandInName = "xdp-broker-bpffs-context";

// What a stand-in holds. It lives in the client's own fd, so it survives a restart of the broker.
struct PendingMount {
  bpffs::Ownership root;
  u32 open_flags;
};

bool names_bpffs(const Client& client, u64 type_address) {
  return client.read_string(type_address, sizeof "bpf").value_or("") == "bpf";
}

// The root directory of a new bpffs of this client's; EPERM if it may not mount one.
Result<bpffs::Ownership> default_root(const Client& client) {
  const Credentials& credentials = *TRY(client.credentials());
  if (!credentials.capable(CAP_SYS_ADMIN)) return fail(EPERM);
  return bpffs::Ownership{S_ISVTX | ACCESSPERMS, credentials.file_uid, credentials.file_gid};
}

bool is_stand_in(const Client& client, int fd) {
  return link_target(client.proc_path("fd/" + std::to_string(fd))) ==
         fmt::format("/memfd:{} (deleted)", kStandInName);
}

Result<> store_pending(const Fd& stand_in, const PendingMount& pending) {
  TRY(checked(::pwrite(stand_in.get(), &pending, sizeof pending, 0), "store mount options"));
  return {};
}

Result<PendingMount> load_pending(const Fd& stand_in) {
  // Only a memfd has seals. Another file by that name could stall us.
  if (::fcntl(stand_in.get(), F_GET_SEALS) < 0) return fail(EINVAL);
  const Fd readable = TRY(open_file(path_of_fd(stand_in.get()), O_RDONLY));
  PendingMount pending{};
  if (::pread(readable.get(), &pending, sizeof pending, 0) != sizeof pending) return fail(EINVAL);
  pending.root.mode &= ALLPERMS;
  return pending;
}

Result<> set_pending_option(const Call& call, const Fd& stand_in, bool has_value) {
  if (call.args[2] == 0 || has_value != (call.args[3] != 0)) return fail(EINVAL);
  const std::string key = TRY(call.client.read_string(call.args[2], kMaxOptionLength));
  const std::string value =
      has_value ? TRY(call.client.read_string(call.args[3], kMaxOptionLength)) : "";
  PendingMount pending = TRY(load_pending(stand_in));
  TRY(apply_mount_option(pending.root, key, value));
  return store_pending(stand_in, pending);
}

Result<> create_pending(Handles& handles, const Call& call, const Fd& stand_in) {
  if (call.args[2] != 0 || call.args[3] != 0) return fail(EINVAL);
  TRY(default_root(call.client));
  const PendingMount pending = TRY(load_pending(stand_in));
  const Fd context = TRY(handles.bpffs().create_mount({.root = pending.root, .as_context = true}));
  TRY(call.client.install_fd(context.get(), static_cast<int>(call.args[0]),
                             pending.open_flags != 0));
  return {};
}

}  // namespace

Result<Reply> handle_mount(Handles& handles, Call& call) {
  const Client& client = call.client;
  u64 flags = call.args[3];
  if ((flags & MS_MGC_MSK) == MS_MGC_VAL) flags &= ~u64{MS_MGC_MSK};
  constexpr u64 kChangesExistingMount =
      MS_REMOUNT | MS_BIND | MS_MOVE | MS_SHARED | MS_PRIVATE | MS_SLAVE | MS_UNBINDABLE;
  if ((flags & kChangesExistingMount) != 0 || !names_bpffs(client, call.args[2])) {
    return Reply::leave_to_kernel();
  }

  const std::string options =
      call.args[4] == 0 ? "" : TRY(client.read_string(call.args[4], kPageSize));
  const std::string path = TRY(read_path(client, call.args[1]));
  call.let_others_run();
  const Fd target = TRY(open_path(client, AT_FDCWD, path));
  bpffs::Ownership root = TRY(default_root(client));
  TRY(apply_mount_options(root, options));
  struct stat status {};
  TRY(checked(::fstat(target.get(), &status), "stat"));
  if (!S_ISDIR(status.st_mode)) return fail(ENOTDIR);

  const Fd mount = TRY(handles.bpffs().create_mount({root, mount_attributes(flags)}));
  TRY(attach_mount(TRY(client.open_proc("ns/mnt", O_RDONLY)), mount, target,
                   Propagation::as_usual));
  return Reply::success();
}

Result<Reply> handle_fsopen(Handles& /*handles*/, Call& call) {
  if (!names_bpffs(call.client, call.args[0])) return Reply::leave_to_kernel();
  const auto flags = static_cast<u32>(call.args[1]);
  const PendingMount pending = {TRY(default_root(call.client)), flags};
  if ((flags & ~FSOPEN_CLOEXEC) != 0) return fail(EINVAL);
  const Fd stand_in = TRY(create_shared_memory(kStandInName, sizeof pending));
  TRY(store_pending(stand_in, pending));
  // libmount reads a context's messages until that fails.
  return Reply::new_fd(TRY(open_file(path_of_fd(stand_in.get()), O_WRONLY)),
                       pending.open_flags != 0);
}

Result<Reply> handle_fsconfig(Handles& handles, Call& call) {
  constexpr u32 kCreateExclusive = 8;  // FSCONFIG_CMD_CREATE_EXCL
  const auto fd = static_cast<int>(call.args[0]);
  if (!is_stand_in(call.client, fd)) return Reply::leave_to_kernel();
  const Fd stand_in = TRY(call.client.copy_fd(fd));
  const auto command = static_cast<u32>(call.args[1]);
  if (command == FSCONFIG_SET_FLAG || command == FSCONFIG_SET_STRING) {
    TRY(set_pending_option(call, stand_in, command == FSCONFIG_SET_STRING));
  } else if (command == FSCONFIG_CMD_CREATE || command == kCreateExclusive) {
    TRY(create_pending(handles, call, stand_in));
  } else {
    return fail(command == FSCONFIG_CMD_RECONFIGURE ? EBUSY : EOPNOTSUPP);
  }
  return Reply::success();
}

}  // namespace xb::broker
