#pragma once

#include <sys/stat.h>
#include <sys/sysmacros.h>
#include "bpffs/protocol.hpp"

namespace xb::bpffs {

// Where a path leads, or `directory` itself for an empty path. It never waits for a file system's
// server, so a client's own FUSE or NFS mount cannot stall us.
inline Result<Location> locate(int directory, const std::string& path = "") {
  struct statx status {};
  constexpr int kFlags = AT_EMPTY_PATH | AT_STATX_DONT_SYNC | AT_NO_AUTOMOUNT;
  if (::statx(directory, path.c_str(), kFlags, STATX_INO, &status) != 0) return fail(errno);
  return Location{makedev(status.stx_dev_major, status.stx_dev_minor), status.stx_ino};
}

}  // namespace xb::bpffs
