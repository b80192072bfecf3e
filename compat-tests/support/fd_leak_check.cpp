#include <dirent.h>

#include "base/versions/catch.hpp"
#include "compat-tests/support/host.hpp"

namespace compat {
namespace {

size_t count_open_fds() {
  DIR* directory = ::opendir("/proc/self/fd");
  size_t count = 0;
  while (::readdir(directory) != nullptr) ++count;
  ::closedir(directory);
  return count;
}

}  // namespace

FdLeakCheck::FdLeakCheck() : open_at_start_(count_open_fds()) {}
FdLeakCheck::~FdLeakCheck() { CHECK(count_open_fds() == open_at_start_); }

}  // namespace compat
