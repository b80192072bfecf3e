#include "broker/client/paths.hpp"

#include <linux/magic.h>
#include <linux/openat2.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/syscall.h>

#include <array>
#include <climits>

namespace xb::broker {
namespace {

constexpr int kMaxSymlinks = 40;
constexpr u64 kProcRootInode = 1;

Result<Fd> open_component(int directory, const std::string& name, int flags) {
  const int file = ::openat(directory, name.c_str(), O_PATH | O_CLOEXEC | flags);
  if (file < 0) return fail(errno);
  return Fd(file);
}

Result<struct statx> describe(int directory, const char* name = "") {
  struct statx status {};
  if (::statx(directory, name, AT_EMPTY_PATH | AT_STATX_DONT_SYNC,
              STATX_TYPE | STATX_INO | STATX_MNT_ID, &status) != 0) {
    return fail(errno);
  }
  return status;
}

bool is_same_inode(const struct statx& one, const struct statx& other) {
  return one.stx_ino == other.stx_ino && one.stx_dev_major == other.stx_dev_major &&
         one.stx_dev_minor == other.stx_dev_minor;
}

// Whether a directory in procfs is that of one of our own processes, or lies directly in it.
bool belongs_to_us(const Fd& directory) {
  static const Result<struct statx> ours = describe(AT_FDCWD, "/proc/self/exe");
  for (const char* executable : {"exe", "../exe"}) {
    const Result<struct statx> theirs = describe(directory.get(), executable);
    if (theirs && (!ours || is_same_inode(*ours, *theirs))) return true;
  }
  return false;
}

// Walks one component at a time. The kernel's own walk would take "/", ".." and /proc/self to mean
// ours rather than the client's.
class Walk {
 public:
  Walk(Fd root, Fd process, Fd thread)
      : root_(std::move(root)), process_(std::move(process)), thread_(std::move(thread)) {}

  Result<Fd> follow(Fd here, std::string_view path) {
    if (path.starts_with('/')) here = TRY(duplicate(root_.get()));
    for (std::string_view rest = path; !rest.empty();) {
      const std::string name(rest.substr(0, rest.find('/')));
      rest.remove_prefix(std::min(name.size() + 1, rest.size()));
      if (!name.empty()) here = TRY(step(std::move(here), name));
    }
    if (path.ends_with('/') && !S_ISDIR(TRY(describe(here.get())).stx_mode)) return fail(ENOTDIR);
    return here;
  }

 private:
  Result<Fd> step(Fd here, const std::string& name) {
    if (name == ".." && TRY(is_root(here))) return here;
    Fd next = TRY(open_component(here.get(), name, O_NOFOLLOW));
    if (!S_ISLNK(TRY(describe(next.get())).stx_mode)) return next;
    if (++symlinks_ > kMaxSymlinks) return fail(ELOOP);

    if (is_on_procfs(next)) {
      if (name == "self") return duplicate(process_.get());
      if (name == "thread-self") return duplicate(thread_.get());
      if (TRY(describe(here.get())).stx_ino != kProcRootInode) return jump(here, name);
    }
    std::array<char, PATH_MAX> target{};
    const ssize_t length = ::readlinkat(next.get(), "", target.data(), target.size());
    if (length < 0) return fail(errno);
    return follow(std::move(here), {target.data(), static_cast<size_t>(length)});
  }

  // Links such as /proc/PID/root lead where no text could. The kernel lets a thread follow those
  // of its own process whatever its credentials, so it would not keep the client out of ours.
  static Result<Fd> jump(const Fd& here, const std::string& name) {
    if (belongs_to_us(here)) return fail(EACCES);
    return open_component(here.get(), name, 0);
  }

  [[nodiscard]] Result<bool> is_root(const Fd& directory) const {
    const struct statx here = TRY(describe(directory.get()));
    const struct statx root = TRY(describe(root_.get()));
    return is_same_inode(here, root) && here.stx_mnt_id == root.stx_mnt_id;
  }

  Fd root_;
  Fd process_;
  Fd thread_;
  int symlinks_ = 0;
};

Result<Fd> open_start(const Client& client, int directory, const std::string& path) {
  if (path.starts_with('/')) return client.open_proc("root", O_PATH);
  if (directory == AT_FDCWD) return client.open_proc("cwd", O_PATH);
  Result<Fd> start = client.open_proc("fd/" + std::to_string(directory), O_PATH);
  if (!start) return fail(EBADF);
  return start;
}

// One system call serves a path that has no symbolic link and stays below its start.
Result<Fd> open_plain_path(const Fd& start, const std::string& path) {
  const size_t first = path.find_first_not_of('/');
  const open_how how = {.flags = O_PATH | O_CLOEXEC,
                        .resolve = RESOLVE_NO_SYMLINKS | RESOLVE_BENEATH};
  const long file = ::syscall(SYS_openat2, start.get(),
                              first == std::string::npos ? "." : &path[first], &how, sizeof how);
  if (file < 0) return fail(errno);
  return Fd(static_cast<int>(file));
}

}  // namespace

Result<std::string> read_path(const Client& client, u64 address) {
  std::string path = TRY(client.read_string(address, PATH_MAX));
  if (path.size() >= PATH_MAX) return fail(ENAMETOOLONG);
  if (path.empty()) return fail(ENOENT);
  return path;
}

SplitPath split_path(std::string path) {
  const size_t last = path.find_last_not_of('/');
  if (last == std::string::npos) return {.directory = "/"};
  const bool had_trailing_slash = last + 1 < path.size();
  path.resize(last + 1);
  const size_t name_start = path.rfind('/') + 1;
  return {.directory = name_start == 0 ? "./" : path.substr(0, name_start),
          .name = path.substr(name_start),
          .had_trailing_slash = had_trailing_slash};
}

Result<Fd> open_path(const Client& client, int directory, const std::string& path) {
  const Credentials* credentials = TRY(client.credentials());
  Fd start = TRY(open_start(client, directory, path));
  {
    const Impersonation as_client(*credentials);
    Result<Fd> file = open_plain_path(start, path);
    const int error = file ? 0 : file.error().code;
    if (error != ELOOP && error != EXDEV && error != EAGAIN) return file;
  }
  Fd root = TRY(client.open_proc("root", O_PATH));
  Fd process = TRY(client.open_proc(fmt::format("../{}", credentials->process), O_PATH));
  Fd thread = TRY(client.open_proc(fmt::format("task/{}", client.thread()), O_PATH));
  const Impersonation as_client(*credentials);
  return Walk(std::move(root), std::move(process), std::move(thread))
      .follow(std::move(start), path);
}

Result<> check_access(const Client& client, const Fd& file, int mode) {
  const Impersonation as_client(*TRY(client.credentials()));
  if (::syscall(SYS_faccessat2, file.get(), "", mode, AT_EMPTY_PATH | AT_EACCESS) != 0) {
    return fail(errno);
  }
  return {};
}

bool is_on_procfs(const Fd& file) {
  struct statfs status {};
  return ::fstatfs(file.get(), &status) == 0 && status.f_type == PROC_SUPER_MAGIC;
}

}  // namespace xb::broker
