#include "base/files.hpp"

#include <algorithm>
#include <cstdlib>

namespace xb {

Result<Fd> open_file(const std::string& path, int flags, mode_t mode) {
  return owned(::open(path.c_str(), flags | O_CLOEXEC, mode), path.c_str());
}

Result<std::string> read_all(int fd) {
  std::string contents;
  for (size_t size = 0;;) {
    contents.resize(size + std::max<size_t>(size, kPageSize));
    const ssize_t count = TRY(checked(
        TEMP_FAILURE_RETRY(::pread(fd, &contents[size], contents.size() - size, size)), "read"));
    if (count == 0) {
      contents.resize(size);
      return contents;
    }
    size += count;
  }
}

Result<std::string> read_file(const std::string& path) {
  const Fd file = TRY(open_file(path, O_RDONLY));
  return read_all(file.get());
}

Result<> write_all(int fd, ByteView bytes) {
  while (!bytes.empty()) {
    bytes = bytes.subspan(
        TRY(checked(TEMP_FAILURE_RETRY(::write(fd, bytes.data(), bytes.size())), "write")));
  }
  return {};
}

std::string path_of_fd(int fd) { return fmt::format("/proc/thread-self/fd/{}", fd); }

u32 possible_cpus() {
  static const u32 count = [] {
    // A list of ranges, such as "0-63", that ends with the highest CPU.
    const auto list = read_file("/sys/devices/system/cpu/possible");
    if (!list) return static_cast<u32>(::sysconf(_SC_NPROCESSORS_CONF));
    return static_cast<u32>(std::atoi(list->c_str() + (list->find_last_of("-,") + 1)) + 1);
  }();
  return count;
}

}  // namespace xb
