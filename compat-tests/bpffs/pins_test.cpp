#include <linux/capability.h>
#include <sched.h>
#include <sys/fsuid.h>

#include "compat-tests/bpffs/files.hpp"

namespace compat {
namespace {

// Runs `body` on a thread whose root, working directory and umask are its own.
void with_own_directories(const std::function<void()>& body) {
  on_another_thread([&] {
    REQUIRE(::unshare(CLONE_FS) == 0);
    body();
  });
}

void as_user(uid_t user, const std::function<void()>& body) {
  with_capabilities({CAP_BPF, CAP_SETUID, CAP_SETGID}, [&] {
    ::setfsgid(user);
    ::setfsuid(user);
    body();
  });
}

}  // namespace

TEST_CASE("a pin gives back the map, program or link") {
  PrivateBpffs bpffs;
  VethPair veth;
  Handle map = create_hash();
  Handle program = load_program(returning(XDP_PASS));
  Handle link = link_xdp(program, veth.ifindex());
  for (const auto& [name, object] :
       {std::pair{"map", map.fd()}, {"program", program}, {"link", link}}) {
    CAPTURE(name);
    REQUIRE_THAT(pin(object, bpffs / name), Succeeds());
    CHECK(id_of(get_pinned(bpffs / name)) == id_of(object));
    CHECK(status_of(bpffs / name).st_mode == (S_IFREG | 0600));
  }
  CHECK_THAT(update(get_pinned(bpffs / "map", BPF_F_RDONLY), 1, 1), FailsWith(EPERM));
  CHECK_THAT(get_pinned(bpffs / "program", BPF_F_RDONLY), Succeeds());
  CHECK_THAT(get_pinned(bpffs / "link", BPF_F_RDONLY), FailsWith(EINVAL));
}

TEST_CASE("pin and get judge a path as Linux does") {
  PrivateBpffs bpffs;
  Handle map = create_hash();
  make_directory(bpffs / "directory");
  REQUIRE_THAT(pin(map, bpffs / "taken"), Succeeds());
  for (const auto& [name, target] : {std::pair{"dangling", "nowhere"},
                                     {"loop", "loop"},
                                     {"to_pin", "directory/../taken"},
                                     {"to_directory", "directory/"}}) {
    REQUIRE(::symlink(target, (bpffs / name).c_str()) == 0);
  }

  Transcript transcript;
  auto observe = [&](const std::string& label, const std::string& path) {
    transcript.observe("get " + label, get_pinned(path));
    transcript.observe("pin " + label, pin(map, path));
    transcript.observe("get again " + label, get_pinned(path));
  };
  for (const char* name : {"taken",
                           "taken/",
                           "taken/below",
                           "taken/..",
                           "directory",
                           "directory/",
                           "directory/.",
                           "directory/..",
                           "directory///doubled",
                           "missing/below",
                           "missing/../beside",
                           "new/",
                           "with.dot",
                           "directory/./../directory/back",
                           "dangling",
                           "loop",
                           "loop/below",
                           "to_pin",
                           "to_pin/",
                           "to_directory/through",
                           ""}) {
    observe(name, bpffs / name);
  }
  for (const char* path : {"", "/", "/proc/version", "/dev/null", "/dev/not_a_bpffs"}) {
    observe(path, path);
  }
  observe("longest name", bpffs / std::string(255, 'n'));
  observe("long name", bpffs / std::string(256, 'n'));
  observe("long path", std::string(4096, '/'));
}

TEST_CASE("pin and get refuse bad arguments") {
  PrivateBpffs bpffs;
  Handle map = create_hash();
  const std::string path = bpffs / "map";
  CHECK_THAT(pin(-1, path), FailsWith(EINVAL));
  CHECK_THAT(pin(Handle(::open("/dev/null", O_RDONLY)), path), FailsWith(EINVAL));
  CHECK_THAT(path_command(BPF_OBJ_PIN, nullptr, map, 0, 0), FailsWith(EFAULT));
  CHECK_THAT(path_command(BPF_OBJ_PIN, path.c_str(), map, BPF_F_RDONLY, 0), FailsWith(EINVAL));
  CHECK_THAT(path_command(BPF_OBJ_PIN, path.c_str(), map, 0, 5), FailsWith(EINVAL));
  REQUIRE_THAT(pin(map, path), Succeeds());
  CHECK_THAT(path_command(BPF_OBJ_GET, nullptr, 0, 0, 0), FailsWith(EFAULT));
  CHECK_THAT(path_command(BPF_OBJ_GET, path.c_str(), map, 0, 0), FailsWith(EINVAL));
  CHECK_THAT(get_pinned(path, BPF_F_RDONLY | BPF_F_WRONLY), FailsWith(EINVAL));
  CHECK_THAT(get_pinned(path, 1), FailsWith(EINVAL));
}

TEST_CASE("a relative path starts at the calling thread's working directory") {
  PrivateBpffs bpffs;
  Handle map = create_hash();
  make_directory(bpffs / "inner");
  with_own_directories([&] {
    REQUIRE(::chdir((bpffs / "inner").c_str()) == 0);
    ::umask(0277);
    CHECK_THAT(pin(map, "here"), Succeeds());
    CHECK_THAT(pin(map, "../above"), Succeeds());
    CHECK_THAT(get_pinned("./here"), Succeeds());
    CHECK_THAT(get_pinned("/proc/thread-self/cwd/here"), Succeeds());
  });
  CHECK(status_of(bpffs / "inner/here").st_mode == (S_IFREG | 0400));
  CHECK(id_of(get_pinned(bpffs / "above")) == id_of(map));
}

TEST_CASE("no path leads out of the caller's root") {
  PrivateBpffs bpffs;
  Handle map = create_hash();
  make_directory(bpffs / "jail");
  make_directory(bpffs / "jail/cell");
  REQUIRE_THAT(pin(map, bpffs / "outside"), Succeeds());
  REQUIRE(::symlink("/cell", (bpffs / "jail/absolute").c_str()) == 0);
  with_own_directories([&] {
    REQUIRE(::chroot((bpffs / "jail").c_str()) == 0);
    REQUIRE(::chdir("/cell") == 0);
    CHECK_THAT(get_pinned("/../outside"), FailsWith(ENOENT));
    CHECK_THAT(get_pinned("../../outside"), FailsWith(ENOENT));
    CHECK_THAT(pin(map, "../../../absolute/inside"), Succeeds());
  });
  CHECK_THAT(get_pinned(bpffs / "jail/cell/inside"), Succeeds());
}

TEST_CASE("a path may start at a directory's fd") {
  PrivateBpffs bpffs;
  Handle map = create_hash();
  Handle directory(::open(bpffs.root().c_str(), O_PATH));
  CHECK_THAT(pin(map, "/proc/self/fd/" + std::to_string(directory) + "/by_proc"), Succeeds());
  CHECK_THAT(get_pinned(bpffs / "by_proc"), Succeeds());
  SKIP_UNLESS(behaves_as_at_least(6, 5), "Linux before 6.5 lacks BPF_F_PATH_FD");

  CHECK_THAT(path_command(BPF_OBJ_PIN, "map", map, abi::kFlagPathFd, directory), Succeeds());
  CHECK(id_of(Handle(path_command(BPF_OBJ_GET, "map", 0, abi::kFlagPathFd, directory))) ==
        id_of(map));
  CHECK_THAT(path_command(BPF_OBJ_GET, "map", 0, abi::kFlagPathFd, -1), FailsWith(EBADF));
  CHECK_THAT(path_command(BPF_OBJ_GET, "map", 0, abi::kFlagPathFd, map), FailsWith(ENOTDIR));
  CHECK_THAT(Handle(path_command(BPF_OBJ_GET, (bpffs / "map").c_str(), 0, abi::kFlagPathFd, -1)),
             Succeeds());
}

TEST_CASE("pins obey file permissions") {
  constexpr uid_t kUser = 1234;
  PrivateBpffs bpffs;
  Handle map = create_hash();
  make_directory(bpffs / "private", 0700);
  make_directory(bpffs / "readable", 0755);
  for (const char* name : {"private/map", "secret", "shared"}) {
    REQUIRE_THAT(pin(map, bpffs / name), Succeeds());
  }
  REQUIRE(::chmod((bpffs / "shared").c_str(), 0644) == 0);

  as_user(kUser, [&] {
    CHECK_THAT(get_pinned(bpffs / "private/map", BPF_F_RDONLY), FailsWith(EACCES));
    CHECK_THAT(get_pinned(bpffs / "secret", BPF_F_RDONLY), FailsWith(EACCES));
    CHECK_THAT(get_pinned(bpffs / "shared"), FailsWith(EACCES));
    CHECK_THAT(get_pinned(bpffs / "shared", BPF_F_RDONLY), Succeeds());
    CHECK_THAT(pin(map, bpffs / "readable/map"), FailsWith(EACCES));
    CHECK_THAT(outcome_of(::unlink((bpffs / "shared").c_str())), FailsWith(EPERM));
    CHECK_THAT(pin(map, bpffs / "own"), Succeeds());
  });
  CHECK(status_of(bpffs / "own").st_uid == kUser);
  CHECK(status_of(bpffs / "own").st_gid == kUser);
}

}  // namespace compat
