#include "base/kernel_version.hpp"

#include <sys/utsname.h>

#include <cstdio>
#include <utility>

namespace xb {

std::string kernel_release() {
  utsname host{};
  ::uname(&host);
  return host.release;
}

bool kernel_is_at_least(int major, int minor) {
  std::pair<int, int> version;
  std::sscanf(kernel_release().c_str(), "%d.%d", &version.first, &version.second);
  return version >= std::pair(major, minor);
}

}  // namespace xb
