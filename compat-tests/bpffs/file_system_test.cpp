#include <linux/capability.h>
#include <linux/magic.h>
#include <sys/file.h>
#include <sys/mount.h>
#include <sys/statfs.h>
#include <sys/statvfs.h>

#include "base/files.hpp"
#include "compat-tests/bpffs/files.hpp"

namespace compat {
namespace {

u32 magic_at(const std::string& path) {
  struct statfs status {};
  must(outcome_of(::statfs(path.c_str(), &status)), "statfs " + path);
  return status.f_type;
}

u32 magic_of(int fd) {
  struct statfs status {};
  must(outcome_of(::fstatfs(fd, &status)), "fstatfs");
  return status.f_type;
}

Outcome mount_bpffs(const std::string& path, unsigned long flags = 0,
                    const char* options = nullptr) {
  return outcome_of(::mount("bpf", path.c_str(), "bpf", flags, options));
}

std::string link_text(const std::string& path, size_t room = 100) {
  std::string text(room, '\0');
  text.resize(must(outcome_of(::readlink(path.c_str(), text.data(), room)), "readlink " + path));
  return text;
}

std::string own_fd(int fd, const std::string& list = "fd") {
  return "/proc/self/" + list + "/" + std::to_string(fd);
}

}  // namespace

TEST_CASE("statfs knows a bpffs, and other file systems too") {
  PrivateBpffs bpffs;
  make_directory(bpffs / "inner");
  CHECK(magic_at("/sys/fs/bpf") == BPF_FS_MAGIC);
  CHECK(magic_at(bpffs / "inner/") == BPF_FS_MAGIC);
  CHECK(magic_of(Handle(::open(bpffs.root().c_str(), O_PATH))) == BPF_FS_MAGIC);
  CHECK(magic_of(create_hash()) == ANON_INODE_FS_MAGIC);
  CHECK(magic_at("/sys/fs/bpf/..") == SYSFS_MAGIC);
  CHECK(magic_at("/proc/self") == PROC_SUPER_MAGIC);

  struct statfs status {};
  CHECK_THAT(outcome_of(::statfs((bpffs / "missing").c_str(), &status)), FailsWith(ENOENT));
  CHECK_THAT(outcome_of(::statfs(bpffs.root().c_str(), reinterpret_cast<struct statfs*>(8))),
             FailsWith(EFAULT));
  CHECK_THAT(outcome_of(::fstatfs(-1, &status)), FailsWith(EBADF));
}

TEST_CASE("a bpffs's file operations give Linux's results") {
  PrivateBpffs bpffs;
  Handle root(::open(bpffs.root().c_str(), O_RDONLY));
  Handle map = create_hash();
  Transcript transcript;
  auto observe = [&](const char* what, long returned) {
    transcript.observe(what, outcome_of(returned));
  };
  observe("mkdir", ::mkdirat(root, "a", 0750));
  observe("mkdir again", ::mkdirat(root, "a", 0750));
  observe("mkdir with a dot", ::mkdirat(root, "a.b", 0750));
  observe("mkdir b", ::mkdirat(root, "b", 0777));
  observe("chown", ::fchownat(root, "b", 5, 6, 0));
  observe("set the group bit", ::fchmodat(root, "b", 02775, 0));
  observe("mkdir below it", ::mkdirat(root, "b/c", 0700));
  for (const char* name : {"a/one", "b/two", "three", "four"}) must(pin(map, bpffs / name), name);
  observe("create", ::openat(root, "file", O_CREAT | O_WRONLY, 0600));
  observe("mkfifo", ::mkfifoat(root, "fifo", 0600));
  observe("symlink", ::symlinkat("a/", root, "to_a"));
  observe("link", ::linkat(root, "to_a/one", root, "b/also_one", 0));
  observe("rmdir a full directory", ::unlinkat(root, "a", AT_REMOVEDIR));
  observe("unlink a directory", ::unlinkat(root, "a", 0));
  observe("rename onto a full directory", ::renameat(root, "a", root, "b"));
  observe("rename, not replacing", ::renameat2(root, "three", root, "four", RENAME_NOREPLACE));
  observe("rename, replacing", ::renameat(root, "three", root, "four"));
  observe("rename to a dot", ::renameat(root, "four", root, "four.4"));
  observe("exchange", ::renameat2(root, "four", root, "b/c", RENAME_EXCHANGE));
  observe("rename onto an empty directory", ::renameat(root, "a", root, "four"));
  // Some kernels put iterators named *.debug in every bpffs.
  transcript.observe(
      "tree",
      shell(
          "cd " + bpffs.root() +
          " && find . ! -name '*.debug' -printf '%p %M %n %U %G %s %l|\\n' | sort | tr -d '\\n'"));
}

TEST_CASE("a large directory can be emptied while it is read") {
  PrivateBpffs bpffs;
  Handle map = create_hash();
  make_directory(bpffs / "many");
  for (int number = 0; number < 300; ++number) {
    must(pin(map, bpffs / ("many/" + std::string(200, 'x') + std::to_string(number))), "pin");
  }
  CHECK(std::stoi(shell("find " + bpffs / "many" + " -type f -delete -print | wc -l")) == 300);
  CHECK_THAT(outcome_of(::rmdir((bpffs / "many").c_str())), Succeeds());
}

TEST_CASE("flock on a directory excludes") {
  PrivateBpffs bpffs;
  Handle first(::open(bpffs.root().c_str(), O_DIRECTORY));
  Handle second(::open(bpffs.root().c_str(), O_DIRECTORY));
  REQUIRE(::flock(first, LOCK_EX) == 0);
  CHECK_THAT(outcome_of(::flock(second, LOCK_EX | LOCK_NB)), FailsWith(EWOULDBLOCK));
  first.close();
  CHECK_THAT(outcome_of(::flock(second, LOCK_EX | LOCK_NB)), Succeeds());
}

TEST_CASE("only the pin of a map with BTF can be read") {
  PrivateBpffs bpffs;
  Object counter = Object::load("examples/protocol_counter");
  REQUIRE_THAT(update(counter.map("blocked"), 6, 1), Succeeds());
  must(pin(counter.map("blocked"), bpffs / "typed"), "pin");
  must(pin(create_hash(), bpffs / "untyped"), "pin");
  must(pin(counter.program("protocol_counter"), bpffs / "program"), "pin");
  CHECK_THAT(shell("cat " + bpffs / "typed"), Catch::Matchers::ContainsSubstring("\n6: 1\n"));
  CHECK_THAT(Handle(::open((bpffs / "untyped").c_str(), O_RDONLY)), FailsWith(EIO));
  CHECK_THAT(Handle(::open((bpffs / "program").c_str(), O_RDONLY)), FailsWith(EIO));
}

TEST_CASE("each mount is a file system of its own, whose pins go with its last mount") {
  PrivateBpffs outer;
  const std::string first = outer / "first", second = outer / "second";
  make_directory(first);
  make_directory(second);
  REQUIRE_THAT(mount_bpffs(first), Succeeds());
  CHECK(status_of(first).st_dev != status_of(outer.root()).st_dev);
  Handle map = create_hash();
  const u32 id = id_of(map);
  REQUIRE_THAT(pin(map, first + "/map"), Succeeds());
  map.close();

  REQUIRE(::mount(first.c_str(), second.c_str(), nullptr, MS_BIND, nullptr) == 0);
  REQUIRE_THAT(outcome_of(::umount(first.c_str())), Succeeds());
  CHECK_THAT(get_pinned(first + "/map"), FailsWith(ENOENT));
  CHECK(id_of(get_pinned(second + "/map")) == id);
  REQUIRE_THAT(outcome_of(::umount(second.c_str())), Succeeds());
  CHECK(map_goes(id));
}

TEST_CASE("mount takes flags and options, and refuses bad ones") {
  PrivateBpffs outer;
  const std::string path = outer / "inner";
  make_directory(path);
  must(pin(create_hash(), outer / "file"), "pin");
  CHECK_THAT(mount_bpffs(outer / "missing"), FailsWith(ENOENT));
  CHECK_THAT(mount_bpffs(outer / "file"), FailsWith(ENOTDIR));
  CHECK_THAT(mount_bpffs(path, 0, "mode=9"), FailsWith(EINVAL));
  with_capabilities({CAP_BPF}, [&] { CHECK_THAT(mount_bpffs(path), FailsWith(EPERM)); });

  REQUIRE_THAT(mount_bpffs(path, MS_RDONLY | MS_NOSUID, "mode=0710"), Succeeds());
  CHECK(status_of(path).st_mode == (S_IFDIR | S_ISVTX | 0710));
  struct statvfs status {};
  REQUIRE(::statvfs(path.c_str(), &status) == 0);
  CHECK((status.f_flag & (ST_RDONLY | ST_NOSUID | ST_NODEV)) == (ST_RDONLY | ST_NOSUID));
  CHECK_THAT(pin(create_hash(), path + "/map"), FailsWith(EROFS));
  CHECK_THAT(outcome_of(::umount(path.c_str())), Succeeds());
}

TEST_CASE("fsopen and fsmount make a bpffs that works before and after it is attached") {
  Handle context(::fsopen("bpf", FSOPEN_CLOEXEC));
  REQUIRE_THAT(outcome_of(::fsconfig(context, FSCONFIG_SET_STRING, "source", "none", 0)),
               Succeeds());
  char message = 0;
  CHECK(::read(context, &message, 1) == -1);  // Or mount(8) would read on for ever.
  REQUIRE_THAT(outcome_of(::fsconfig(context, FSCONFIG_SET_STRING, "mode", "750", 0)), Succeeds());
  CHECK_THAT(outcome_of(::fsconfig(context, FSCONFIG_SET_STRING, "mode", "x", 0)),
             FailsWith(EINVAL));
  REQUIRE_THAT(outcome_of(::fsconfig(context, FSCONFIG_CMD_CREATE, nullptr, nullptr, 0)),
               Succeeds());
  Handle mount(::fsmount(context, FSMOUNT_CLOEXEC, 0));
  CHECK(magic_of(mount) == BPF_FS_MAGIC);
  Handle map = create_hash();
  REQUIRE_THAT(pin(map, own_fd(mount) + "/map"), Succeeds());

  PrivateBpffs outer;
  const std::string path = outer / "inner";
  make_directory(path);
  REQUIRE(::move_mount(mount, "", AT_FDCWD, path.c_str(), MOVE_MOUNT_F_EMPTY_PATH) == 0);
  CHECK(status_of(path).st_mode == (S_IFDIR | S_ISVTX | 0750));
  CHECK(id_of(get_pinned(path + "/map")) == id_of(map));
  CHECK_THAT(outcome_of(::umount2(path.c_str(), MNT_DETACH)), Succeeds());
}

TEST_CASE("an fd's link in procfs names the kind of object") {
  Handle map = create_hash();
  CHECK(link_text(own_fd(map)) == "anon_inode:bpf-map");
  CHECK(link_text(own_fd(map), 4) == "anon");
  CHECK(link_text(own_fd(create_mmapable())) == "anon_inode:bpf-map");
  CHECK(link_text(own_fd(load_program(returning(XDP_PASS)))) == "anon_inode:bpf-prog");
  CHECK(link_text(own_fd(Handle(::open("/dev/null", O_RDONLY)))) == "/dev/null");
  CHECK(link_text("/dev/fd/" + std::to_string(map)) == "anon_inode:bpf-map");
  CHECK(shell(fmt::format("readlink -n /proc/{}/fd/{}", ::getpid(), map.fd())) ==
        "anon_inode:bpf-map");
}

TEST_CASE("a mappable array's fd cannot be read or written") {
  const Handle map = create_mmapable(GENERATE(0, BPF_F_RDONLY_PROG));
  REQUIRE_THAT(freeze(map), Succeeds());
  u64 word = 1;
  CHECK_THAT(outcome_of(::write(map, &word, sizeof(word))), FailsWith(EINVAL));
  CHECK_THAT(outcome_of(::read(map, &word, sizeof(word))), FailsWith(EINVAL));
  (void)outcome_of(::pwrite(map, &word, sizeof(word), 0));
  CHECK(value_at<u64>(map, 0) == 0);
}

TEST_CASE("fdinfo describes a map, and the mount table names bpffs", "[.procfs]") {
  Handle map = GENERATE(true, false) ? create_mmapable() : create_hash();
  REQUIRE_THAT(freeze(map), Succeeds());
  const std::string info = xb::read_file(own_fd(map, "fdinfo")).value();
  CHECK_THAT(info, Catch::Matchers::StartsWith("pos:\t0\n"));
  CHECK_THAT(info, Catch::Matchers::ContainsSubstring(fmt::format("\nmap_id:\t{}\n", id_of(map))));
  CHECK_THAT(info, Catch::Matchers::ContainsSubstring("\nfrozen:\t1\n"));
  CHECK_THAT(info, !Catch::Matchers::ContainsSubstring("\nlock:"));

  PrivateBpffs bpffs;
  CHECK_THAT(xb::read_file("/proc/mounts").value(),
             Catch::Matchers::ContainsSubstring(bpffs.root() + " bpf "));
}

}  // namespace compat
