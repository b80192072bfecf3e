#include "compat-tests/support/kernel.hpp"

#include <sys/utsname.h>

#include <cstdio>
#include <stdexcept>

#include "base/versions/catch.hpp"
#include "compat-tests/support/bpf.hpp"

namespace compat {
namespace {

bool version_at_least(const char* version, int major, int minor) {
  std::pair<int, int> found;
  if (std::sscanf(version, "%d.%d", &found.first, &found.second) != 2) {
    throw std::runtime_error(std::string("not a kernel version: ") + version);
  }
  return found >= std::pair(major, minor);
}

const char* emulated_version() { return std::getenv("COMPAT_BEHAVES_AS"); }

}  // namespace

bool kernel_at_least(int major, int minor) {
  utsname host{};
  ::uname(&host);
  return version_at_least(host.release, major, minor);
}

bool behaves_as_at_least(int major, int minor) {
  return under_broker() ? version_at_least(emulated_version(), major, minor)
                        : kernel_at_least(major, minor);
}

bool under_broker() { return emulated_version() != nullptr; }

bool host_allows_adjust_meta() {
  return load_program({mov(r2, -4), call(BPF_FUNC_xdp_adjust_meta), returning(XDP_PASS)}).ok();
}

void report_skip(const std::string& reason) {
  std::printf("skipped: %s: %s\n", Catch::getResultCapture().getCurrentTestName().c_str(),
              reason.c_str());
}

}  // namespace compat
