
#include <linux/magic.h>
#include <sys/statfs.h>

#include <climits>

#include "broker/client/paths.hpp"
#include "broker/files/syscalls.hpp"

namespace xb::broker {
namespace {

// What the kernel's file system would report in place of ours; 0 for any other file.
u32 magic_of(const Handles& handles, const bpffs::Location& file) {
  if (file.device == handles.bpffs().object_files_device()) return ANON_INODE_FS_MAGIC;
  return handles.bpffs().is_bpffs(file.device) ? BPF_FS_MAGIC : 0;
}

Result<Reply> answer_statfs(const Call& call, const Fd& file, u32 magic) {
  struct statfs status {};
  TRY(checked(::fstatfs(file.get(), &status), "statfs"));  // For the mount's flags.
  status.f_type = magic;
  status.f_bsize = status.f_frsize = kPageSize;
  status.f_namelen = NAME_MAX;
  TRY(call.client.write_value(call.args[1], status));
  return Reply::success();
}

}  // namespace

// A path that leads nowhere is none of our files, and the kernel knows best what is wrong with it.
Result<Reply> handle_statfs(Handles& handles, Call& call) {
  const Result<std::string> path = read_path(call.client, call.args[0]);
  if (!path) return Reply::leave_to_kernel();
  const Result<Fd> file = open_path(call.client, AT_FDCWD, *path);
  if (!file) return Reply::leave_to_kernel();
  const Result<bpffs::Location> location = locate(file->get());
  const u32 magic = location ? magic_of(handles, *location) : 0;
  return magic == 0 ? Reply::leave_to_kernel() : answer_statfs(call, *file, magic);
}

Result<Reply> handle_fstatfs(Handles& handles, Call& call) {
  const std::string link = "fd/" + std::to_string(static_cast<int>(call.args[0]));
  const Result<bpffs::Location> location = locate(AT_FDCWD, call.client.proc_path(link));
  const u32 magic = location ? magic_of(handles, *location) : 0;
  if (magic == 0) return Reply::leave_to_kernel();
  return answer_statfs(call, TRY(call.client.open_proc(link, O_PATH)), magic);
}

}  // namespace xb::broker
