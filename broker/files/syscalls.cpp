#include "broker/files/syscalls.hpp"

#include <sys/syscall.h>

#include "broker/files/mmap.hpp"
#include "broker/files/mounts.hpp"
#include "broker/files/procfs.hpp"
#include "broker/files/statfs.hpp"

namespace xb::broker {

// All are repeatable, because most of these calls are not about our files and their callers expect
// no EINTR. At worst a second, empty bpffs covers one that nobody has seen yet.
std::span<const Syscall> file_syscalls() {
  static constexpr Syscall kSyscalls[] = {
      {SYS_statfs, "statfs", handle_statfs, true},
      {SYS_fstatfs, "fstatfs", handle_fstatfs, true},
      {SYS_readlink, "readlink", handle_readlink, true},
      {SYS_readlinkat, "readlinkat", handle_readlinkat, true},
      {SYS_open, "open", handle_open, true},
      {SYS_openat, "openat", handle_openat, true},
      {SYS_mmap, "mmap", handle_mmap, true},
      {SYS_mount, "mount", handle_mount, true},
      {SYS_fsopen, "fsopen", handle_fsopen, true},
      {SYS_fsconfig, "fsconfig", handle_fsconfig, true},
  };
  return kSyscalls;
}

}  // namespace xb::broker
