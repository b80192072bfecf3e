#include "broker/files/syscalls.hpp"

#include <sys/syscall.h>

namespace xb::broker {

// All are repeatable, because most of these calls are not about our files and their callers expect
// no EINTR. At worst a second, empty bpffs covers one that nobody has seen yet.
std::vector<Syscall> file_syscalls(Handles& handles) {
  const auto bound = [&](auto handler) { return std::bind_front(handler, std::ref(handles)); };
  return {
      {SYS_statfs, "statfs", bound(handle_statfs), true},
      {SYS_fstatfs, "fstatfs", bound(handle_fstatfs), true},
      {SYS_readlink, "readlink", bound(handle_readlink), true},
      {SYS_readlinkat, "readlinkat", bound(handle_readlinkat), true},
      {SYS_open, "open", bound(handle_open), true},
      {SYS_openat, "openat", bound(handle_openat), true},
      {SYS_mmap, "mmap", bound(handle_mmap), true},
      {SYS_ftruncate, "ftruncate", bound(handle_ftruncate), true},
      {SYS_mount, "mount", bound(handle_mount), true},
      {SYS_fsopen, "fsopen", bound(handle_fsopen), true},
      {SYS_fsconfig, "fsconfig", bound(handle_fsconfig), true},
  };
}

}  // namespace xb::broker
