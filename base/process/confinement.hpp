#pragma once

#include "base/result.hpp"

namespace xb {

// What a confined process may do beyond computing, and using the fds that it has or is sent.
struct Liberties {
  bool fork = false;
  // What DPDK's drivers do while they run: open files and sockets, and use ioctl.
  bool drive_devices = false;
  // Test-run a kernel program whose fd it has, which is how it gets SYN cookies.
  bool ask_for_cookies = false;
};

// Puts every thread under a seccomp filter, for good; other calls then fail with EPERM. None may
// exec, trace or signal another process, load into the kernel, or touch namespaces or mounts.
// Call it after drop_privileges(). A build with a sanitizer stays unconfined, as those need more.
Result<> confine(const Liberties& liberties);

}  // namespace xb
