#pragma once

#include <fcntl.h>
#include <unistd.h>

#include <utility>

#include "base/result.hpp"

namespace xb {

// An owned file descriptor.
class Fd {
 public:
  Fd() = default;
  explicit Fd(int number) : number_(number) {}
  Fd(Fd&& other) noexcept : number_(other.release()) {}
  Fd& operator=(Fd&& other) noexcept {
    reset(other.release());
    return *this;
  }
  ~Fd() { reset(); }

  [[nodiscard]] int get() const { return number_; }
  explicit operator bool() const { return number_ >= 0; }
  int release() { return std::exchange(number_, -1); }
  void reset(int number = -1) {
    if (number_ >= 0) ::close(number_);
    number_ = number;
  }

 private:
  int number_ = -1;
};

// Owns what a system call returned, or fails with its errno.
inline Result<Fd> owned(long returned, const char* what) {
  return Fd(static_cast<int>(TRY(checked(returned, what))));
}

inline Result<Fd> duplicate(int fd) { return owned(::fcntl(fd, F_DUPFD_CLOEXEC, 0), "dup"); }

}  // namespace xb
