#include "shim/mounts.hpp"

#include <dirent.h>
#include <linux/magic.h>
#include <sched.h>
#include <sys/file.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include <memory>
#include <vector>

#include "base/files.hpp"

namespace xb::shim {
namespace {

bool exists(const std::string& path) { return ::access(path.c_str(), F_OK) == 0; }

int set_propagation(const char* path, u64 type) {
  return ::mount(nullptr, path, nullptr, MS_REC | type, nullptr);
}

bool lies_on_shared_mount(const char* path) {
  struct statx about = {};
  const auto table = read_file("/proc/self/mountinfo");
  if (!table || ::statx(AT_FDCWD, path, 0, STATX_MNT_ID, &about) != 0) return false;
  const size_t line = ("\n" + *table).find(fmt::format("\n{} ", about.stx_mnt_id));
  return line != std::string::npos && table->find(" shared:", line) < table->find(" - ", line);
}

// `ip netns add` keeps a namespace as a mount in this directory, and first makes the directory a
// shared mount. Were that left until we have split off, the namespace would end with the command.
// So do as ip does, under the same lock. Where this fails, ip would too.
void share_named_network_namespaces() {
  constexpr const char* kDirectory = "/run/netns";
  if (lies_on_shared_mount(exists(kDirectory) ? kDirectory : "/run")) return;
  ::mkdir(kDirectory, 0755);
  const Result<Fd> lock = open_file(kDirectory, O_RDONLY | O_DIRECTORY);
  if (!lock || ::flock(lock->get(), LOCK_EX) != 0) return;
  if (set_propagation(kDirectory, MS_SHARED) == 0 || errno != EINVAL) return;
  if (::mount(kDirectory, kDirectory, nullptr, MS_BIND | MS_REC, nullptr) != 0) return;
  set_propagation(kDirectory, MS_SHARED);
}

// sysfs has no mkdir. So this covers a directory with a tmpfs that shows the same subdirectories.
Result<> make_extensible(const std::string& directory) {
  const std::unique_ptr<DIR, int (*)(DIR*)> entries(::opendir(directory.c_str()), ::closedir);
  if (!entries) return fail_errno("{}", directory);
  std::vector<std::pair<std::string, Fd>> subtrees;
  while (const dirent* entry = ::readdir(entries.get())) {
    if (entry->d_type != DT_DIR || entry->d_name[0] == '.') continue;
    const std::string path = directory + "/" + entry->d_name;
    const u32 flags = OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_RECURSIVE;
    subtrees.emplace_back(path,
                          TRY(owned(::open_tree(AT_FDCWD, path.c_str(), flags), path.c_str())));
  }
  if (::mount("tmpfs", directory.c_str(), "tmpfs", MS_NOSUID | MS_NODEV, "mode=755") != 0) {
    return fail_errno("cannot make room for {}", kBpffsPath);
  }
  for (const auto& [path, subtree] : subtrees) {
    ::mkdir(path.c_str(), 0755);
    TRY(attach_mount(subtree.get(), path));
  }
  return {};
}

Result<> make_mount_point() {
  if (exists(kBpffsPath)) return {};
  TRY(make_extensible(exists("/sys/fs") ? "/sys/fs" : "/sys"));
  ::mkdir("/sys/fs", 0755);
  TRY(checked(::mkdir(kBpffsPath, 0755), kBpffsPath));
  return {};
}

// Tools such as `bpftool -f` look for pins under the mounts that /proc/mounts lists as "bpf". An
// empty one of the kernel's, hidden under ours, gives them that line where the kernel has bpffs.
void list_bpffs_in_mount_table() {
  struct statfs about = {};
  if (::statfs(kBpffsPath, &about) == 0 && about.f_type == BPF_FS_MAGIC) return;
  ::mount("bpf", kBpffsPath, "bpf", 0, nullptr);
}

}  // namespace

Result<> attach_mount(int mount, const std::string& path) {
  if (::move_mount(mount, "", AT_FDCWD, path.c_str(), MOVE_MOUNT_F_EMPTY_PATH) == 0) return {};
  return fail_errno("cannot mount on {}", path);
}

Result<> enter_namespace_with_bpffs(int bpffs) {
  share_named_network_namespaces();
  TRY(checked(::unshare(CLONE_NEWNS), "cannot create a mount namespace"));
  // What we mount must not propagate back to the host.
  if (set_propagation("/sys", MS_SLAVE) != 0) {
    TRY(checked(set_propagation("/", MS_SLAVE), "cannot make / a slave mount"));
  }
  TRY(make_mount_point());
  list_bpffs_in_mount_table();
  return attach_mount(bpffs, kBpffsPath);
}

}  // namespace xb::shim
