#include "shim/execute.hpp"

#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstring>

namespace xb::shim {

void become(char** command) {
  ::execvp(command[0], command);
  const int cause = errno;
  std::fprintf(stderr, "xdp-broker: cannot run %s: %s\n", command[0], std::strerror(cause));
  ::_exit(cause == ENOENT ? kExitNotFound : kExitCannotExecute);
}

}  // namespace xb::shim
