#pragma once

#include "broker/client/client.hpp"

namespace xb::broker {

// A path in the client's memory, with the kernel's EFAULT, ENAMETOOLONG and ENOENT.
Result<std::string> read_path(const Client& client, u64 address);

// A path cut before its last component.
struct SplitPath {
  std::string directory;
  std::string name;  // Empty for "/".
  bool had_trailing_slash = false;
};
SplitPath split_path(std::string path);

// Opens with O_PATH what `path` means to the client: from its root, or its fd `directory`, or
// AT_FDCWD, and with its permissions. Follows symbolic links. It can stall for as long as the
// client's file systems like.
Result<Fd> open_path(const Client& client, int directory, const std::string& path);

// access() of an open file, by the client's permissions.
Result<> check_access(const Client& client, const Fd& file, int mode);

bool is_on_procfs(const Fd& file);

}  // namespace xb::broker
