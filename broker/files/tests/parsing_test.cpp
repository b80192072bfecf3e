#include <sys/mount.h>

#include "base/versions/catch.hpp"
#include "broker/client/paths.hpp"
#include "broker/files/mount_options.hpp"

namespace xb::broker {

TEST_CASE("a path is split before its last component") {
  const auto parts = [](const char* path) {
    const SplitPath split = split_path(path);
    return fmt::format("{} {} {}", split.directory, split.name, split.had_trailing_slash);
  };
  CHECK(parts("name") == "./ name false");
  CHECK(parts("/name") == "/ name false");
  CHECK(parts("a//b//") == "a// b true");
  CHECK(parts("a/..") == "a/ .. false");
  CHECK(parts("///") == "/  false");
}

TEST_CASE("mount options set the root directory's mode and owner") {
  bpffs::Ownership root;
  REQUIRE(apply_mount_options(root, "unknown,mode=0750,,uid=7,gid=8,other=1"));
  CHECK(std::tuple(root.mode, root.uid, root.gid) == std::tuple(01750U, 7U, 8U));
  for (const char* bad : {"mode", "mode=", "mode=8", "uid=-1", "uid=4294967295", "gid=1x"}) {
    CAPTURE(bad);
    CHECK(apply_mount_options(root, bad).error().code == EINVAL);
  }
  CHECK(apply_mount_options(root, "delegate_cmds=any").error().code == EOPNOTSUPP);
}

TEST_CASE("strict access times win over none, as in mount()") {
  CHECK(mount_attributes(MS_RDONLY | MS_NOATIME) == (MOUNT_ATTR_RDONLY | MOUNT_ATTR_NOATIME));
  CHECK(mount_attributes(MS_STRICTATIME | MS_NOATIME) == MOUNT_ATTR_STRICTATIME);
}

}  // namespace xb::broker
