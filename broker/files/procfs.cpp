
#include <sys/stat.h>

#include <algorithm>

#include "base/files.hpp"
#include "base/shared_memory.hpp"
#include "broker/client/paths.hpp"
#include "broker/files/mount_table.hpp"
#include "broker/files/syscalls.hpp"

namespace xb::broker {
namespace {

// An object fd of some process.
struct ObjectEntry {
  Fd process;  // Its directory in procfs.
  ObjectFile file;
};

bool is_number(const std::string& name) {
  return !name.empty() && name.find_first_not_of("0123456789") == std::string::npos;
}

// The directory of the process whose `list`, "fd" or "fdinfo", the path names an entry of.
Result<Fd> open_process_of(Call& call, int start, const SplitPath& path, const std::string& list) {
  // A process that cannot be traced may still look at itself, which nobody can do in its name.
  if (path.directory == fmt::format("/proc/self/{}/", list) ||
      path.directory == fmt::format("/proc/thread-self/{}/", list)) {
    return call.client.open_proc(".", O_PATH);
  }
  const Fd directory = TRY(open_path(call.client, start, path.directory));
  if (!is_on_procfs(directory)) return fail(ENOENT);
  Fd process = TRY(owned(::openat(directory.get(), "..", O_PATH | O_CLOEXEC), "open"));
  if (TRY(locate(process.get(), list)).inode != TRY(locate(directory.get())).inode) {
    return fail(ENOENT);
  }
  const Impersonation as_client(*TRY(call.client.credentials()));
  TRY(locate(process.get(), "fd/" + path.name));
  return process;
}

Result<ObjectEntry> find_entry(Handles& handles, Call& call, int start, const SplitPath& path,
                               const std::string& list) {
  if (!is_number(path.name) || path.had_trailing_slash) return fail(ENOENT);
  Fd process = TRY(open_process_of(call, start, path, list));
  ObjectFile file = TRY(handles.resolve_link(process.get(), "fd/" + path.name));
  return ObjectEntry{std::move(process), std::move(file)};
}

// In the order of ObjectKind, for the kinds that have fds.
constexpr std::string_view kLinkTexts[] = {"anon_inode:bpf-map", "anon_inode:bpf-prog",
                                           "anon_inode:btf", "anon_inode:bpf-link",
                                           "anon_inode:bpf-stats"};

Result<Reply> read_link(Handles& handles, Call& call, int start, u64 path_address, u64 buffer,
                        int size) {
  const Result<std::string> path = read_path(call.client, path_address);
  if (!path || size <= 0) return Reply::leave_to_kernel();
  const Result<ObjectEntry> entry = find_entry(handles, call, start, split_path(*path), "fd");
  if (!entry) return Reply::leave_to_kernel();
  const std::string_view text =
      kLinkTexts[static_cast<u32>(entry->file.object->kind())].substr(0, size);
  TRY(call.client.write(buffer, contents_of(text)));
  return Reply::success(static_cast<i64>(text.size()));
}

Result<std::string> read_entry(const Fd& directory, const std::string& name) {
  return read_file(path_of_fd(directory.get()) + "/" + name);
}

Result<std::string> object_fdinfo(Handles& handles, Call& call, int start, const SplitPath& path) {
  const ObjectEntry entry = TRY(find_entry(handles, call, start, path, "fdinfo"));
  std::string text = TRY(read_entry(entry.process, "fdinfo/" + path.name));
  // An mmapable array's lock is ours, and a file of the kernel's describes only a half.
  text.resize(
      std::min({text.find("lock:"), text.find("map_type:"), text.find("prog_type:"), text.size()}));
  return text + entry.file.object->fdinfo();
}

Result<std::string> mount_table(Call& call, int start, const std::string& path) {
  const Fd file = TRY(open_path(call.client, start, path));
  if (!is_on_procfs(file)) return fail(ENOENT);
  TRY(check_access(call.client, file, R_OK));
  const std::string text = TRY(read_file(path_of_fd(file.get())));
  if (text.find(" fuse.bpf ") == std::string::npos) return fail(ENOENT);
  return with_plain_bpffs(text, path.ends_with("mountinfo"));
}

Result<Reply> open_for_reading(Handles& handles, Call& call, int start, u64 path_address,
                               u64 flags) {
  const Result<std::string> path = read_path(call.client, path_address);
  if (!path || (flags & (O_ACCMODE | O_DIRECTORY | O_PATH | O_CREAT)) != 0) {
    return Reply::leave_to_kernel();
  }
  const SplitPath split = split_path(*path);
  const Result<std::string> text = split.name == "mounts" || split.name == "mountinfo"
                                       ? mount_table(call, start, *path)
                                       : object_fdinfo(handles, call, start, split);
  if (!text) return Reply::leave_to_kernel();
  const Fd contents = TRY(create_sealed_file("procfs", contents_of(*text)));
  return Reply::new_fd(TRY(open_file(path_of_fd(contents.get()), O_RDONLY)),
                       (flags & O_CLOEXEC) != 0);
}

}  // namespace

Result<Reply> handle_readlink(Handles& handles, Call& call) {
  return read_link(handles, call, AT_FDCWD, call.args[0], call.args[1],
                   static_cast<int>(call.args[2]));
}

Result<Reply> handle_readlinkat(Handles& handles, Call& call) {
  return read_link(handles, call, static_cast<int>(call.args[0]), call.args[1], call.args[2],
                   static_cast<int>(call.args[3]));
}

Result<Reply> handle_open(Handles& handles, Call& call) {
  return open_for_reading(handles, call, AT_FDCWD, call.args[0], call.args[1]);
}

Result<Reply> handle_openat(Handles& handles, Call& call) {
  return open_for_reading(handles, call, static_cast<int>(call.args[0]), call.args[1],
                          call.args[2]);
}

}  // namespace xb::broker
