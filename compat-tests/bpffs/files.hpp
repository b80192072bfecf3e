#pragma once

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <utility>

#include "compat-tests/support/compat.hpp"

namespace compat {

constexpr size_t kPage = 4096;

// Asks once: a close or unlink that has returned has taken effect.
inline bool map_exists(u32 id) { return open_by_id(BPF_MAP_GET_FD_BY_ID, id).ok(); }

// For what the kernel itself releases a little later.
inline bool map_goes(u32 id) {
  return wait_until([id] {
    abi::Attr attr{};
    attr.by_id.id = id - 1;
    return !bpf(BPF_MAP_GET_NEXT_ID, attr).ok() || attr.by_id.next_id != id;
  });
}

inline Handle create_mmapable(u32 flags = 0) {
  return create_array({.value_size = 8, .max_entries = 600, .flags = BPF_F_MMAPABLE | flags});
}

inline struct stat status_of(const std::string& path) {
  struct stat status {};
  must(outcome_of(::lstat(path.c_str(), &status)), "lstat " + path);
  return status;
}

inline void make_directory(const std::string& path, mode_t mode = 0755) {
  must(outcome_of(::mkdir(path.c_str(), mode)), "mkdir " + path);
}

// BPF_OBJ_PIN of `object`, or BPF_OBJ_GET.
inline Outcome path_command(u32 command, const char* path, int object, u32 flags, int directory) {
  abi::Attr attr{};
  attr.object_path.pathname = address_of(path);
  attr.object_path.bpf_fd = object;
  attr.object_path.file_flags = flags;
  attr.object_path.path_fd = directory;
  return bpf(command, attr);
}

// The outcome of an mmap(), and the mapping if there is one.
class Mapped : public Outcome {
 public:
  Mapped(int fd, size_t length, int protection = PROT_READ | PROT_WRITE, off_t offset = 0)
      : Outcome(outcome_of(
            reinterpret_cast<long>(::mmap(nullptr, length, protection, MAP_SHARED, fd, offset)))),
        length_(length) {}
  Mapped(const Mapped&) = delete;
  ~Mapped() { unmap(); }

  [[nodiscard]] u64* words() const { return reinterpret_cast<u64*>(must(*this, "mmap")); }
  void unmap() {
    if (ok() && length_ > 0) ::munmap(words(), std::exchange(length_, 0));
  }

 private:
  size_t length_;
};

// A child process that holds copies of all our fds and mappings until it is told to end.
class ForkedHolder {
 public:
  ForkedHolder();
  ForkedHolder(const ForkedHolder&) = delete;
  ~ForkedHolder() { end(); }
  void end();

 private:
  pid_t child_;
};

}  // namespace compat
