#pragma once

#include <string>

#include "base/bytes.hpp"
#include "base/fd.hpp"

namespace xb {

// Always with O_CLOEXEC.
Result<Fd> open_file(const std::string& path, int flags, mode_t mode = 0);

// From offset 0 to the end, whatever the fd's position. Works on procfs and sysfs too.
Result<std::string> read_all(int fd);
Result<std::string> read_file(const std::string& path);
Result<> write_all(int fd, ByteView bytes);

// The path by which this process can open `fd` again.
std::string path_of_fd(int fd);

// The number of per-CPU slots that clients see.
u32 possible_cpus();

}  // namespace xb
