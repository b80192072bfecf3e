#include "supervisor/state_directory.hpp"

#include <sys/mount.h>
#include <sys/stat.h>
#include <algorithm>
#include <filesystem>
#include "base/durable/durable_table.hpp"
#include "base/files.hpp"
#include "base/numbers.hpp"
#include "base/replace_file.hpp"
#include "runtime/maps/lock.hpp"

namespace xb::supervisor {
namespace {

namespace fs = std::filesystem;

constexpr unsigned long kInert = MS_NOSUID | MS_NODEV | MS_NOEXEC;

bool is_mount_point(const std::string& path) {
  struct statx status {};
  return ::statx(AT_FDCWD, path.c_str(), AT_SYMLINK_NOFOLLOW, 0, &status) == 0 &&
         (status.stx_attributes & STATX_ATTR_MOUNT_ROOT) != 0;
}

Result<> make_directory(const std::string& path) {
  if (::mkdir(path.c_str(), 0700) != 0 && errno != EEXIST) return fail_errno("create {}", path);
  return {};
}

void remove_contents(const std::string& directory, const std::string& spared = "") {
  std::error_code ignored;
  for (fs::directory_iterator entry(directory, ignored); entry != fs::directory_iterator();
       entry.increment(ignored)) {
    if (entry->path() != spared) fs::remove_all(entry->path(), ignored);
  }
}

// Removing a mount point takes the mount out of every other namespace too.
void remove_mount(const std::string& path) {
  ::umount2(path.c_str(), MNT_DETACH | UMOUNT_NOFOLLOW);
  ::rmdir(path.c_str());
}

}  // namespace

bool StateDirectory::exists() const { return ::access(paths_.root.c_str(), F_OK) == 0; }

// Whoever was killed while making or removing it has left the mark, or no file. So has `rm -r`.
bool StateDirectory::is_whole() const {
  const auto is_there = [](const std::string& path) { return ::access(path.c_str(), F_OK) == 0; };
  const auto parts = {paths_.version, paths_.records, paths_.pins, paths_.memory};
  return is_mount_point(paths_.root) && !is_there(unfinished_mark()) &&
         std::any_of(parts.begin(), parts.end(), is_there);
}

Result<> StateDirectory::check_version() const {
  if (!is_whole()) return {};
  const Result<std::string> text = read_file(paths_.version);
  if (!text && text.error().code != ENOENT) return fail(text.error());
  std::string digits = text.value_or("");
  digits.erase(digits.find_last_not_of(" \r\n") + 1);
  const u32 version = parse_number<u32>(digits).value_or(0);
  if (version == 0) return fail(EUCLEAN, "{} is damaged: it holds no version", paths_.version);
  if (version == state::kVersion) return {};
  return fail(EUCLEAN,
              "the state has version {}, from a newer xdp-broker, and this one reads version {}",
              version, state::kVersion);
}

Result<> StateDirectory::create() const {
  if (is_whole()) return {};
  if (is_mount_point(paths_.root)) remove();
  TRY(make_directory(paths_.root));
  // Like a memfd, it is bounded by the host's memory alone.
  if (::mount("xdp-broker", paths_.root.c_str(), "tmpfs", kInert, "mode=0700,size=0,nr_inodes=0") !=
      0) {
    return fail_errno("mount a tmpfs at {}", paths_.root);
  }
  TRY(open_file(unfinished_mark(), O_WRONLY | O_CREAT, 0600));
  TRY(make_directory(paths_.memory));
  TRY(make_directory(paths_.kernel));
  // A host without bpf() has no bpffs, and nothing to pin in one.
  ::mount("xdp-broker", paths_.kernel.c_str(), "bpf", kInert, "mode=0700");
  TRY(DurableTable::create(paths_.records));
  TRY(DurableTable::create(paths_.pins));
  TRY(replace_file(paths_.version, contents_of(fmt::format("{}\n", state::kVersion))));
  TRY(checked(::unlink(unfinished_mark().c_str()), "finish the state"));
  return {};
}

// A client's open file can keep a mount alive, so each is emptied first.
void StateDirectory::remove() const {
  if (is_mount_point(paths_.root)) {
    remove_contents(paths_.kernel);
    (void)open_file(unfinished_mark(), O_WRONLY | O_CREAT, 0600);
    remove_mount(paths_.kernel);
    remove_contents(paths_.root, unfinished_mark());
  }
  remove_mount(paths_.root);
}

Error StateDirectory::explain(Error error) const {
  if (error.code != EUCLEAN) return error;
  error.why += fmt::format(
      "; {} is kept and attached ports stay shut, until a build that can read it serves, or "
      "`xdp-broker stop` discards it and detaches",
      paths_.root);
  return error;
}

Result<RosterFile> RosterFile::open(const std::string& path) {
  const Fd file = TRY(open_file(path, O_RDWR | O_CREAT, 0600));
  TRY(checked(::ftruncate(file.get(), sizeof(state::Roster)), "size the roster"));
  RosterFile roster;
  roster.memory_ = TRY(Mapping::shared(file.get(), sizeof(state::Roster)));
  roster.for_reading_ = share(TRY(open_file(path, O_RDONLY)));
  return roster;
}

u32 RosterFile::give_new_name(state::Roster::Seat seat) {
  constexpr u32 kLastName = (1U << runtime::kLockNameBits) - 1;
  u32& name = roster().last_name;
  do {
    name = name % kLastName + 1;
  } while (std::count(std::begin(roster().names), std::end(roster().names), name) > 0);
  set(seat, name);
  return name;
}

}  // namespace xb::supervisor
